import json
import random
import unicodedata

import pytest

import treeheap
from treeheap.evidence.measures import measure
from treeheap.evidence.report import format_summary
from treeheap.inference.options import DecodingOptions


def test_audit_reports_zero_for_none_and_damage_for_source_shuffle(result):
    none, shuffle = (result["interventions"][name] for name in ("none", "source_shuffle"))
    for interval in (none, none["kl"], none["random"]):
        assert (interval["delta"], interval["low"], interval["high"]) == (0, 0, 0)
    assert 1 < shuffle["low"] < shuffle["delta"] < shuffle["high"] and shuffle["kl"]["low"] > 1
    assert "Warning: Shuffling" not in format_summary(result)


def test_audit_scores_match_evaluate(result, translator, unseen_pairs):
    scores = treeheap.evaluate(translator, unseen_pairs)
    for name in ("nll", "bleu", "chrf", "exact", "sentences"):
        assert result[name] == pytest.approx(scores[name], abs=1e-4)
    assert sum(result["stop_mass"]) == pytest.approx(1) and len(result["stop_mass"]) == 5
    assert result["closure_mse"] < 1e-10 and result["closure_nmse"] < 1e-10 and not result["left_out"]
    assert result["repair"]["mse_recovery"] > 0 and result["repair"]["wrong_address_ratio"] > 1


def test_audit_composes_outputs_like_references(train_briefly, monkeypatch):
    pairs = [("cafe", "CAF\u00c9"), ("ete", "\u00c9T\u00c9")]
    translator = treeheap.load(train_briefly(pairs * 10 + [("abc", "ABC"), ("de", "DE")]), device="cpu")
    results = translator.translate_lines([source for source, _ in pairs], DecodingOptions())
    for result, (_, target) in zip(results, pairs, strict=True):
        result.translations[0] = result.translations[0]._replace(text=unicodedata.normalize("NFD", target))
    monkeypatch.setattr(type(translator), "translate_lines", lambda *arguments: results)
    assert treeheap.audit(translator, pairs)["exact"] == 1


def test_audit_finds_no_source_damage_after_training_on_shuffled_sources(
    train_briefly, pairs, unseen_pairs, result
):
    sources = random.Random(0).sample([source for source, _ in pairs], len(pairs))
    shuffled_pairs = [(source, target) for source, (_, target) in zip(sources, pairs, strict=True)]
    shuffled_result = treeheap.audit(train_briefly(shuffled_pairs, epochs=3), unseen_pairs, beam=1)
    shuffle = shuffled_result["interventions"]["source_shuffle"]
    bound = 0.02 * result["interventions"]["source_shuffle"]["low"]
    assert -bound < shuffle["low"] < shuffle["high"] < bound
    assert shuffled_result["repair"]["nll_recovery"] is None
    assert "too little damage" in format_summary(shuffled_result)


def test_audit_warns_if_shuffling_the_sources_does_no_damage(translator, unseen_pairs):
    # With one target for all sources, a shuffle only permutes the NLLs.
    result = treeheap.audit(translator, [(source, "A B C") for source, _ in unseen_pairs[:10]], beam=1)
    shuffle = result["interventions"]["source_shuffle"]
    assert shuffle["low"] < 0 < shuffle["high"] and shuffle["delta"] == pytest.approx(0, abs=1e-4)
    assert "no sign that the model uses its input" in format_summary(result)


@pytest.mark.parametrize(
    ("settings", "expected_sections", "expected_omissions"),
    [
        ({"read": "root"}, "root_zero closure_mse retrieval", "details_zero_1 repair stop_mass"),
        ({"read": "leaves"}, "root_zero details_zero_1 repair", "stop_mass bounded_walk"),
        ({"fold": "mean"}, "root_shuffle child_swap stop_mass", "wrong_address closure_mse repair"),
        ({"fold": "rnn", "read": "leaves"}, "subheap_similar", "root_zero repair"),
        ({"model": "transformer"}, "none source_shuffle", "root_zero stop_mass retrieval"),
        ({"model": "gru"}, "none source_shuffle", "child_swap repair"),
    ],
)
def test_audit_omits_the_sections_that_do_not_apply(
    train_briefly, unseen_pairs, tmp_path, settings, expected_sections, expected_omissions
):
    pairs = [(source[:3], target[:5]) for source, target in unseen_pairs[:6]]
    run = train_briefly(**settings)
    result = treeheap.audit(run, pairs, beam=1, report=tmp_path / "report.html")
    sections, left_out = {*result, *result["interventions"]}, result["left_out"]
    assert set(expected_sections.split()) <= sections and set(expected_omissions.split()) <= set(left_out)
    assert sections.isdisjoint(left_out) and result["interventions"]["none"]["high"] == 0
    assert "Left out" in format_summary(result) and "Left out" in (tmp_path / "report.html").read_text()
    assert json.dumps(result, allow_nan=False)
    section, name = ("repair", "nll.repaired") if "repair" in left_out else ("stop_mass", "nll.walk_2")
    with pytest.raises(treeheap.TreeheapError, match=left_out[section]):
        measure(treeheap.load(run), pairs, [name], 1)


def test_audit_omits_repair_for_a_reversible_model_without_a_kernel(run, unseen_pairs):
    translator = treeheap.load(run)
    translator.model.repair = None
    result = treeheap.audit(translator, unseen_pairs[:6], beam=1)
    assert result["left_out"] == {"repair": "the run has no repair kernel"}
    assert "closure_mse" in result and "details_zero_1" in result["interventions"]
    with pytest.raises(treeheap.TreeheapError, match="no repair kernel"):
        measure(translator, unseen_pairs[:6], ["nll.repaired"], 1)


def test_audit_covers_every_section_of_an_ensemble(train_briefly, unseen_pairs, tiny, tmp_path):
    translator = treeheap.load(train_briefly(ensemble=2, decoder_layers=2, threads=1))
    result = treeheap.audit(translator, unseen_pairs[:6], beam=1, report=tmp_path / "report.html")
    assert not result["left_out"] and result["interventions"]["none"]["high"] == 0
    assert result["nll"] == pytest.approx(treeheap.evaluate(translator, unseen_pairs[:6])["nll"], abs=1e-4)
    assert sum(result["stop_mass"]) == pytest.approx(1) and result["closure_nmse"] < 1e-10
    assert [len(heads) for heads in result["read_entropy"]] == [2 * tiny["heads"]] * 2
    heap = treeheap.hold(translator, "abcd")
    assert heap.root.shape == (2 * tiny["dim"],) and heap.mass("A B").shape == (3, 2, 2 * tiny["heads"], 9)


def test_audit_lets_a_custom_intervention_work_in_place(translator, unseen_pairs):
    def zero_leaves(heap, context):
        return context.with_leaves(heap, heap.levels[0].zero_())

    pairs = [pair for pair in unseen_pairs if len(pair[0]) == 5]
    result = treeheap.audit(translator, pairs, interventions={"zero_leaves": zero_leaves})
    effect = result["interventions"]["zero_leaves"]
    assert effect["low"] > 0.5 and effect["random"]["low"] > 0.5
    assert result["nll"] == pytest.approx(treeheap.evaluate(translator, pairs)["nll"], abs=1e-4)
    with pytest.raises(treeheap.TreeheapError, match="cannot be named"):
        treeheap.audit(translator, pairs, interventions={"none": zero_leaves})


def test_audit_command_prints_json_and_replaces_only_its_own_files(
    invoke_cli, run, unseen_pairs, write_corpus, tmp_path
):
    corpus, report, out = write_corpus(unseen_pairs), tmp_path / "report.html", tmp_path / "audit.json"
    corpus_text = corpus.read_text()
    for _ in range(2):
        process = invoke_cli("audit", run, corpus, "--sample", 3, "--report", report, "--out", out, "--json")
        result = json.loads(process.stdout)
    assert result == json.loads(out.read_text()) and result["sentences"] == 3 and "3 of 100" in process.stderr
    assert {"nll_recovery", "mse_recovery"} <= set(result["repair"]) and "Interventions" in report.read_text()
    for option in ("--out", "--report"):
        assert "would replace the input" in invoke_cli("audit", run, corpus, option, corpus, "--force").stderr
        out.write_text("notes")
        assert "--force" in invoke_cli("audit", run, corpus, option, out).stderr
        assert out.read_text() == "notes"
        assert invoke_cli("audit", run, corpus, "--sample", 2, option, out, "--force").returncode == 0
        assert "treeheap" in out.read_text()
    assert corpus.read_text() == corpus_text


def test_audit_does_not_look_up_a_missing_directory_on_the_hub(unseen_pairs):
    with pytest.raises(treeheap.TreeheapError, match="does not exist"):
        treeheap.audit("runs/mistyped", unseen_pairs)


@pytest.mark.parametrize("parameter", ["prefix", "source_language", "target_language"])
def test_audit_rejects_hugging_face_options_for_a_run(translator, unseen_pairs, parameter):
    with pytest.raises(treeheap.TreeheapError, match=f"`{parameter}` applies only to a Hugging Face model"):
        treeheap.audit(translator, unseen_pairs, **{parameter: "en"})
