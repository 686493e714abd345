import json
import shutil
import signal
from itertools import count

import pytest

import treeheap
from treeheap import TreeheapError
from treeheap.inference.translator import Translator
from treeheap.runs.run import WEIGHTS, Run
from treeheap.runs.text import load_lexicon
from treeheap.training import teacher_outputs
from treeheap.training.invocation import Invocation
from treeheap.training.settings import build_request
from treeheap.training.trainer import Trainer

QUICK = {"epochs": 1, "dim": 16, "heads": 2, "export": False}


@pytest.fixture
def distill(run, pairs, tmp_path):
    def distill_run(name="student", corpus=pairs[:100], teacher=run, **arguments):
        return treeheap.distill(teacher, corpus, tmp_path / name, **QUICK | arguments)

    return distill_run


@pytest.fixture
def captured(monkeypatch):
    """The training and validation pairs of the last distillation, which trains nothing."""
    result = {}

    def capture_pairs(self, train, valid, lexicon_pairs):
        result.update(train=list(train.read_pairs()), valid=list(valid.read_pairs()))

    monkeypatch.setattr(Invocation, "train_run", capture_pairs)
    return result


@pytest.fixture
def translated_counts(monkeypatch):
    """The size of each chunk that the teacher translates."""
    counts, translate_lines = [], Translator.translate_lines

    def record_count(self, texts, options):
        if options is teacher_outputs._OPTIONS:
            counts.append(len(texts))
        return translate_lines(self, texts, options)

    monkeypatch.setattr(Translator, "translate_lines", record_count)
    monkeypatch.setattr(teacher_outputs, "SOURCES_PER_CHUNK", 40)
    return counts


def test_student_learns_from_unlabelled_sources_and_stores_only_real_entries(
    run, pairs, unseen_pairs, tmp_path, user_cache_directory
):
    sources = [source for source, _ in pairs[40:]]
    settings = {"epochs": 10, "learning_rate": 0.02, "batch_tokens": 512, "dropout": 0, "substitution": 0}
    treeheap.distill(run, pairs[:40], tmp_path, sources=sources, export=False, feed_forward=128, **settings)
    scores = treeheap.evaluate(tmp_path, unseen_pairs, nll=False)
    assert scores["exact"] > 0.8
    assert scores["beam"] == 1
    assert len(load_lexicon(Run.open(tmp_path))) == 40
    assert Run.open(tmp_path).distilled_from == Run.open(run).files[WEIGHTS]
    assert not list(user_cache_directory.glob("teacher-outputs/*/*"))


def test_student_starts_from_the_teacher_unless_its_layers_have_another_shape(
    run, pairs, unseen_pairs, tmp_path
):
    def measure_accuracy(name, **settings):
        treeheap.distill(run, pairs[:40], tmp_path / name, epochs=1, export=False, **settings)
        return treeheap.evaluate(tmp_path / name, unseen_pairs, nll=False)["exact"]

    assert measure_accuracy("deeper", encoder_layers=3) > 0.9
    assert len(load_lexicon(Run.open(tmp_path / "deeper"))) == 40
    assert measure_accuracy("other", heads=4) < 0.1


def test_student_trains_on_teacher_outputs_and_validates_on_references(distill, run, unseen_pairs, captured):
    corpus = [(source, "wrong") for source, _ in unseen_pairs]
    distill(corpus=corpus * 2, sources=["", "badge", *(source for source, _ in corpus)])
    assert [target for _, target in captured["valid"]] == ["wrong"] * 5
    sources = [pair[0] for pair in corpus if pair not in captured["valid"]] + ["badge"]
    assert captured["train"] == list(zip(sources, treeheap.load(run).translate(sources), strict=True))


def test_sentences_are_recombined_without_validation_sources_unless_epochs_is_set(
    distill, request, tmp_path, monkeypatch
):
    sources = [
        f"The {noun} sat {end}."
        for noun, end in (("cat", "on a mat"), ("dog", "in a car"), ("hen", "by a tree"))
    ]
    corpus, valid = (
        [(source, source) for source in sources],
        [("The cat sat in a car.", "The cat sat in a car.")],
    )
    treeheap.train(corpus, tmp_path / "teacher", valid=valid, **QUICK)
    captured = request.getfixturevalue("captured")  # only now, because it disables training
    monkeypatch.setattr(
        teacher_outputs.TeacherOutputs,
        "iterate_pairs",
        lambda _, texts, count: ((text, text) for text in texts),
    )
    distill(corpus=corpus, teacher=tmp_path / "teacher", valid=valid)
    assert captured["train"] == corpus
    distill(corpus=corpus, teacher=tmp_path / "teacher", valid=valid, epochs=None)
    assert captured["train"][:3] == corpus and len(captured["train"]) > 6
    assert valid[0] not in captured["train"]


def test_student_settings_move_decoder_layers_to_the_encoder(tmp_path):
    config = treeheap.Config(dim=48, feed_forward=80, heads=3, encoder_layers=4, decoder_layers=3, ensemble=2)
    teacher = Run(tmp_path, config, {"lexicon": False, "epochs": 9, "ensemble": 2}, None, 0)
    student = {"encoder_layers": 6, "decoder_layers": 1, "beam": 1, "lexicon": False}
    width = {"dim": 48, "feed_forward": 80, "heads": 3}
    assert build_request(None, {}, None, teacher).explicit == student | width
    overrides = {"dim": 16, "beam": 2}
    assert build_request(None, overrides, None, teacher).explicit == student | overrides


def test_interrupted_distillation_repeats_no_work_and_gives_the_same_weights(
    distill, tmp_path, translated_counts, monkeypatch
):
    summary = distill("reference")
    assert translated_counts == [40, 40, 15]
    translated_counts.clear()
    save_chunk, train_step = teacher_outputs.TeacherOutputs._save_chunk, Trainer.train_step
    chunk_numbers, step_numbers = count(1), count(1)

    def interrupt_after_first_chunk(*arguments):
        save_chunk(*arguments)
        if next(chunk_numbers) == 1:
            raise KeyboardInterrupt

    def interrupt_second_step(trainer, rows):
        if next(step_numbers) == 2:
            signal.raise_signal(signal.SIGINT)
        return train_step(trainer, rows)

    monkeypatch.setattr(teacher_outputs.TeacherOutputs, "_save_chunk", interrupt_after_first_chunk)
    monkeypatch.setattr(Trainer, "train_step", interrupt_second_step)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            distill()
    assert distill() == distill()
    assert (translated_counts, next(step_numbers)) == ([40, 40, 15], summary["steps"] + 1)
    assert Run.open(tmp_path / "student").files == Run.open(tmp_path / "reference").files


def test_corrupt_cached_outputs_are_translated_again(run, translated_counts):
    outputs = teacher_outputs.TeacherOutputs(treeheap.load(run), "corrupt")
    expected = list(outputs.iterate_pairs(["badge"], 1))
    path = outputs._directory / "0.json"
    for content in (path.read_bytes().replace(b"B A", b"A B"), b"{"):
        path.write_bytes(content)
        assert list(outputs.iterate_pairs(["badge"], 1)) == expected == [("badge", "B A D G E")]
    assert translated_counts == [1, 1, 1]
    outputs.remove_cache()


def test_distillation_continues_without_a_cache_and_drops_overlong_sources(
    distill, captured, tmp_path, monkeypatch, caplog
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TREEHEAP_CACHE_DIR", str(tmp_path / "file"))
    distill(sources=["a" * 20_000])
    assert len(captured["train"]) == 95
    assert "cannot cache" in caplog.text and "dropped 1 of 96 sources" in caplog.text


def test_resume_rejects_another_teacher_or_other_sources(distill, pairs, tmp_path):
    distill()
    with pytest.raises(TreeheapError, match="differs in the training data"):
        distill(sources=["badge"])
    with pytest.raises(TreeheapError, match="the teacher"):
        distill(teacher=tmp_path / "student")
    with pytest.raises(TreeheapError, match="the teacher"):
        treeheap.train(pairs[:100], tmp_path / "student", **QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": "pairs.csv"}, "suffix of a table"),
        ({"sources": "missing.txt"}, "no such file"),
        ({"sources": [("a", "A")]}, "`sources`, line 1"),
        ({"corpus": [("a", "A", "N;SG"), ("b", "B", "N;PL")]}, "trained without feature tags"),
        ({"corpus": [("a", "A")], "valid": [("a", "A")]}, "none remains"),
        ({"epoch": 1}, "did you mean 'epochs'"),
    ],
)
def test_invalid_input_is_rejected_before_translating(
    distill, tmp_path, translated_counts, arguments, message
):
    with pytest.raises(TreeheapError, match=message):
        distill(**arguments)
    assert not translated_counts and not (tmp_path / "student").exists()


def test_distill_command_takes_a_zipped_ensemble_with_features(invoke_cli, pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("treeheap.training.job.export_graph_files", lambda *_: {})
    rows = [(source, source + "h", "N;PL") for source, _ in pairs[:60]]
    treeheap.train(rows, "teacher", ensemble=2, threads=1, source_language="fi", decoder_layers=1, **QUICK)
    shutil.make_archive("teacher", "zip", "teacher")
    (tmp_path / "forms.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    command = (
        "distill",
        "teacher.zip",
        "forms.tsv",
        "--out",
        "student",
        "--epochs",
        1,
        "--sources",
        "more.tsv",
    )
    (tmp_path / "more.tsv").write_text("badge\tN;PL\ncafe\n")
    assert "more.tsv, line 2 has no tags" in invoke_cli(*command).stderr
    (tmp_path / "more.tsv").write_text("badge\tN;PL\n")
    assert json.loads(invoke_cli(*command, "--json").stdout)["ended"]
    result = treeheap.info("student")
    expected = {"distilled": True, "ensemble": 1, "beam": 1, "features": True, "source_language": "fi"}
    assert expected.items() <= result.items()
