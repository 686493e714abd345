import gzip
import json
import math
import re
import shutil
from pathlib import Path

import pytest

import treeheap
from treeheap.claims import model_study
from treeheap.claims.runner import run_claim
from treeheap.claims.spec import read_claim
from treeheap.claims.store import find_existing_evidence
from treeheap.errors import TreeheapError
from treeheap.inference.translator import Translator
from treeheap.runs.run import TOKENIZER, Run
from treeheap.storage.directories import lock_directory

ROOT, FIXTURE = Path(__file__).parents[2], Path(__file__).parent / "format-1"
CLAIM = (FIXTURE / "claim.toml").read_text("utf-8")


@pytest.fixture(scope="module")
def completed_claim(tmp_path_factory, pairs, unseen_pairs):
    """A directory with a claim, its data, its runs and its evidence. The test pairs repeat a source."""
    directory = tmp_path_factory.mktemp("a claim 主张")
    for name, rows in {
        "train": pairs[:300],
        "test": [*unseen_pairs[:20], (unseen_pairs[0][0], "A B")],
    }.items():
        (directory / f"{name}.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in rows))
    (directory / "claim.toml").write_text(CLAIM)
    run_claim(directory / "claim.toml", directory / "out", runs=directory / "runs")
    return directory


@pytest.fixture
def workspace(completed_claim, tmp_path, monkeypatch):
    """A copy of `completed_claim` as the working directory. Any training fails the test."""
    monkeypatch.chdir(shutil.copytree(completed_claim, tmp_path / "copy"))
    monkeypatch.setattr(model_study, "train", lambda *_, **__: pytest.fail("trained"))
    return Path.cwd()


def replace_text(path, old, new):
    text = Path(path).read_text("utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new), "utf-8")


def read_evidence(directory="out"):
    evidence = json.loads(Path(directory, "evidence.json").read_bytes())
    del evidence["checksum"]
    return evidence


def test_evidence_matches_evaluate_and_contains_no_path(workspace, completed_claim):
    evidence = read_evidence()
    result = evidence["results"]["tree-2"]
    scores = treeheap.evaluate(
        workspace / "runs" / result["run"], "test.tsv", beam=1, raw=True, lexicon=False
    )
    for name in ("nll", "chrf"):
        assert evidence["measures"][f"tree.{name}"]["by_seed"][1] == pytest.approx(scores[name], rel=1e-4)
        assert scores[name] > 0
    targets = [line.split("\t")[1] for line in Path("test.tsv").read_text().splitlines()]
    bits = scores["nll"] * sum(len(target.split()) + 1 for target in targets) / math.log(2)
    bits_per_byte = evidence["measures"]["tree.bits_per_byte"]["by_seed"][1]
    assert bits_per_byte == pytest.approx(bits / len("".join(targets)), rel=1e-4)
    assert (result["settings"]["seed"], result["parameters"]) == (2, scores["parameters"])
    assert (evidence["data"]["test"]["pairs"], evidence["measures"]["tree.nll"]["cases"]) == (21, 20)
    verdicts = [check["verdict"] for check in evidence["checks"].values()]
    assert (verdicts[:2], evidence["verdict"]) == (["supported", "refuted"], "refuted")
    assert evidence["trained_before_registration"] == []
    assert completed_claim.parent.name not in json.dumps(evidence)


def test_registration_ignores_whitespace_and_rejects_an_edit(workspace):
    Path("claim.toml").write_bytes(CLAIM.replace("\n", " \r\n\r\n").rstrip().encode("utf-8-sig"))
    before = read_evidence()
    assert run_claim("claim.toml", "out") == before
    replace_text("claim.toml", "< 1000", "< 1001")
    with pytest.raises(TreeheapError, match="has changed since it was registered"):
        run_claim("claim.toml", "out")
    assert read_evidence() == before


def test_run_claim_accepts_moved_data_and_rejects_changed_data(workspace):
    Path("elsewhere").mkdir()
    for name in ("train.tsv", "test.tsv"):
        Path(name).rename(Path("elsewhere", name))
    assert run_claim("claim.toml", "out", data="elsewhere") == read_evidence()
    replace_text("elsewhere/test.tsv", "\tA B\n", "\tB A\n")
    with pytest.raises(TreeheapError, match="the test data differs"):
        run_claim("claim.toml", "out", data="elsewhere")


def test_interrupted_claim_resumes_and_records_cached_runs(workspace, monkeypatch):
    started_jobs, run_job = [], model_study.ModelStudy.run_job

    def interrupt_third_job(self, job):
        assert read_evidence("new")["verdict"] is None  # registered before anything runs
        started_jobs.append(job)
        if len(started_jobs) == 3:
            raise KeyboardInterrupt
        return run_job(self, job)

    monkeypatch.setattr(model_study.ModelStudy, "run_job", interrupt_third_job)
    with pytest.raises(KeyboardInterrupt):
        run_claim("claim.toml", "new", runs="runs")
    assert run_claim("claim.toml", "new", dry_run=True)["missing"] == ["tree-2", "flat-2"]
    evidence = run_claim("claim.toml", "new", runs="runs")
    assert (len(started_jobs), evidence["checks"]) == (5, read_evidence()["checks"])
    assert evidence["trained_before_registration"] == list(evidence["results"])


@pytest.mark.parametrize(
    ("old", "new"), [("epochs = 10", "epochs = 2"), ("[1, 2]", "[3, 4]"), ('"train.tsv"', '"test.tsv"')]
)
def test_run_cache_misses_for_other_settings_seeds_or_data(workspace, old, new):
    replace_text("claim.toml", old, new)
    with pytest.raises(pytest.fail.Exception, match="trained"):
        run_claim("claim.toml", "new", runs="runs")


def test_run_cache_misses_after_the_training_code_changes(workspace, monkeypatch):
    monkeypatch.setattr(model_study, "hash_training_code", lambda: "another hash")
    with pytest.raises(pytest.fail.Exception, match="trained"):
        run_claim("claim.toml", "new", runs="runs")


def test_outputs_are_scored_with_the_network_alone(workspace, monkeypatch):
    options_used, translate_lines = set(), Translator.translate_lines

    def record_options(self, texts, options):
        options_used.add((options.raw, options.lexicon))
        return translate_lines(self, texts, options)

    monkeypatch.setattr(Translator, "translate_lines", record_options)
    run_claim("claim.toml", "new", runs="runs")
    assert options_used == {(True, False)}


def test_scores_are_independent_of_source_case_for_a_lowercase_corpus(workspace):
    Path("test.tsv").write_text(Path("test.tsv").read_text().upper())
    measures = run_claim("claim.toml", "new", runs="runs")["measures"]
    assert measures["tree.chrf"] == read_evidence()["measures"]["tree.chrf"]


def test_features_column_reaches_training(workspace, monkeypatch):
    def record_rows(corpus, *_, **__):
        rows.extend(corpus)
        raise KeyboardInterrupt

    rows = []
    for name in ("train.tsv", "test.tsv"):
        Path(name).write_text("dog\tdogs\tN;PL\ncat\tcat\tN;SG\n")
    replace_text("claim.toml", 'test = "test.tsv"', 'test = "test.tsv"\nfeatures = 3')
    monkeypatch.setattr(model_study, "train", record_rows)
    with pytest.raises(KeyboardInterrupt):
        run_claim("claim.toml", "new")
    assert rows == [("dog", "dogs", "N;PL"), ("cat", "cat", "N;SG")]


def test_unwritable_run_cache_is_rejected_before_registration(workspace):
    with pytest.raises(TreeheapError, match=r"`runs` test\.tsv cannot be written"):
        run_claim("claim.toml", "new", runs="test.tsv")
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prediction =", "predicton =", "did you mean 'prediction'"),
        ("epochs =", "epoch =", "did you mean 'epochs'"),
        ("test =", "tests =", "did you mean 'test'"),
        ('"test.tsv"', '"gone.tsv"', "gone.tsv, the test data, does not exist"),
        ("version = 1", "version = 2\nnew = 1", "format version 2"),
        ("[1, 2]", "[1, 1]", "distinct integers"),
        ("epochs =", "seed = 3\nepochs =", "remove seed"),
        ("flat.nll", "flta.nll", "did you mean 'flat'"),
        ("tree.chrf", "tree.chrF", "did you mean 'chrf'"),
        ("root_shuffle", "root_shufle", "did you mean 'nll.root_shuffle'"),
        ("flat.nll", "flat.nll.root_zero", "arms.flat: cannot measure nll.root_zero: the model has no tree"),
        ('"transformer"', '"os.system"', "unknown model"),
        ("tree = {}", "tree = {}\nunused = {}", "no check uses the arm unused"),
        ("tree = {}", 'tree = {}\n"../up" = {}', "rename the arm"),
        ("tree = {}", 'tree = { tokenizer = "chars" }', "across different tokenizers"),
        ("tree = {}", "tree = { vocab_size = 300 }", "across different tokenizers"),
        ('model = "transformer"', "", "arms flat and tree, which have identical settings;"),
        ('model = "transformer"', "repair = 0", "identical settings, since the default is repair = 0.0;"),
        ("epochs =", "beam = 3\nepochs =", "move beam above"),
        ("beam = 1", 'experiment = "os"', "unknown experiment"),
    ],
)
def test_invalid_claim_is_rejected_before_training_or_writing(workspace, old, new, message):
    replace_text("claim.toml", old, new)
    with pytest.raises(TreeheapError, match=re.escape(message)):
        run_claim("claim.toml", "new")
    assert not Path("new").exists()


def test_bits_per_byte_is_comparable_across_tokenizers(workspace):
    replace_text("claim.toml", "tree = {}", 'tree = { tokenizer = "chars" }')
    replace_text("claim.toml", "flat.nll - tree.nll", "flat.bits_per_byte - tree.bits_per_byte")
    assert len(run_claim("claim.toml", "new", dry_run=True)["missing"]) == 4


def test_run_claim_rejects_different_tokenizers_from_equal_settings(workspace):
    run = Run.open(workspace / "runs" / read_evidence()["results"]["flat-1"]["run"])
    run.save({TOKENIZER: run.read(TOKENIZER) + b" "})
    with pytest.raises(TreeheapError, match="across different tokenizers"):
        run_claim("claim.toml", "new", runs="runs")


def test_run_claim_rejects_arms_whose_settings_resolve_to_the_same_values(workspace, monkeypatch):
    tree_run = workspace / "runs" / read_evidence()["results"]["tree-1"]["run"]
    replace_text("claim.toml", 'model = "transformer"', f"dropout = {Run.open(tree_run).config.dropout}")
    monkeypatch.setattr(model_study.ModelStudy, "get_run_directory", lambda *_: tree_run)
    with pytest.raises(TreeheapError, match="identical settings, since the default is dropout"):
        run_claim("claim.toml", "new", runs="runs")
    assert list(read_evidence("new")["results"]) == ["tree-1"]


@pytest.mark.parametrize("changed_default", [{"repair": 0.04}, {"feed_forward": 7}])
def test_resume_rejects_results_that_were_trained_with_other_defaults(workspace, changed_default):
    evidence = find_existing_evidence(Path("out"))
    evidence.verdict, evidence.results = None, {"tree-1": evidence.results["tree-1"]}
    evidence.results["tree-1"]["settings"] |= changed_default
    evidence.save(Path("out"))
    with pytest.raises(TreeheapError, match=f"defaults of {next(iter(changed_default))} have changed"):
        run_claim("claim.toml", "out", runs="runs")
    assert "tree-2" not in read_evidence()["results"]


def test_time_limited_claim_rejects_resuming_on_other_hardware(workspace):
    replace_text("claim.toml", "epochs = 10", "minutes = 1")
    evidence = find_existing_evidence(Path("out"))
    evidence.claim_sha256, evidence.verdict = read_claim(Path("claim.toml"))[1], None
    evidence.environments[0]["threads"] = 999
    evidence.save(Path("out"))
    with pytest.raises(TreeheapError, match="resume with `threads=999`"):
        run_claim("claim.toml", "out")


def test_run_claim_rejects_a_locked_or_occupied_directory(workspace):
    with lock_directory(Path("new")), pytest.raises(TreeheapError, match="another process"):
        run_claim("claim.toml", "new", runs="runs")
    for occupied, message in {"runs": "is not evidence", "test.tsv": "is a file"}.items():
        with pytest.raises(TreeheapError, match=message):
            run_claim("claim.toml", occupied)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("evidence.json", lambda data: data.replace(b"refuted", b"supported"), "damaged, edited"),
        ("evidence.json", lambda data: data[:-50], "damaged, edited"),
        (
            "evidence.json",
            lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'),
            "version 2",
        ),
        (
            "cases/flat-2.npz",
            lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
            "flat-2.npz is missing, damaged",
        ),
    ],
)
def test_run_claim_rejects_corrupt_or_newer_evidence(workspace, name, corrupt, message):
    Path("out", name).write_bytes(corrupt(Path("out", name).read_bytes()))
    with pytest.raises(TreeheapError, match=message):
        run_claim("claim.toml", "out")


def test_run_claim_rejects_a_verdict_that_contradicts_the_cases(workspace):
    evidence = find_existing_evidence(Path("out"))
    evidence.checks["It is tiny"]["verdict"] = "supported"
    evidence.save(Path("out"))
    with pytest.raises(TreeheapError, match="now give refuted"):
        run_claim("claim.toml", "out")


def test_format_1_evidence_opens_without_data_or_writes(invoke_cli):
    before = {path: path.stat().st_mtime_ns for path in FIXTURE.rglob("*")}
    result = invoke_cli("claim", FIXTURE / "claim.toml", "--out", FIXTURE / "evidence", "--json")
    assert json.loads(result.stdout) == read_evidence(FIXTURE / "evidence")
    assert "same verdict again" in result.stderr and "not checked" in result.stderr
    assert before == {path: path.stat().st_mtime_ns for path in FIXTURE.rglob("*")}


def test_misspelled_experiment_measure_can_be_corrected_before_any_result(tmp_path, invoke_cli):
    path = tmp_path / "forest.toml"
    header = (
        'claim = "c"\nprediction = "p"\nseeds = [1, 2]\nexperiment = "forest"\nsettings = { steps = 1 }\n'
    )
    path.write_text(header + 'checks = { Echo = "forest.ecco >= 1" }')
    with pytest.raises(TreeheapError, match=r"did you mean 'forest\.echo'"):
        run_claim(path, tmp_path / "out")
    replace_text(path, "ecco", "echo")
    output = invoke_cli("claim", path, "--out", tmp_path / "out").stdout
    assert "1, 95% interval 1 to 1 (seeds: 1, 1)" in output and "Verdict: supported" in output
    replace_text(path, "steps = 1", 'trace = "anywhere"')
    with pytest.raises(TreeheapError, match="remove trace"):
        run_claim(path, tmp_path / "new")


@pytest.mark.parametrize("path", sorted(ROOT.glob("claims/*.toml")), ids=lambda path: path.stem)
def test_shipped_claims_are_valid_and_match_their_evidence(path, tmp_path, monkeypatch, pairs):
    evidence = ROOT / "claims" / "evidence" / path.stem
    assert read_evidence(evidence) == run_claim(path, evidence)
    monkeypatch.setattr("treeheap.claims.corpora.load_pronunciations", lambda: (pairs[:9], pairs[9:19]))
    for name in re.findall(r'"((?:multi30k|length)/.+?)"', path.read_text("utf-8")):
        content = b"A dog.\nA cat.\n"
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert len(run_claim(path, tmp_path / "out", data=tmp_path, dry_run=True)["missing"]) >= 3
