import shutil

import pytest

import treeheap
from treeheap.errors import OutputError
from treeheap.runs.run import Run


@pytest.fixture
def demo_directory(run, pairs, unseen_pairs, tmp_path, monkeypatch):
    """A demo whose data is the session's pairs, and whose training copies the session's run."""

    def copy_run(training_pairs, out, **options):
        assert training_pairs == pairs
        return Run.open(shutil.copytree(run, out, dirs_exist_ok=True)).get_summary()

    monkeypatch.setattr("treeheap.data.demo.load_pronunciations", lambda: (pairs, unseen_pairs[:8]))
    monkeypatch.setattr("treeheap.training.train.train", copy_run)
    return tmp_path / "demo"


def test_demo_reports_scores_and_can_run_twice(demo_directory, invoke_cli):
    result = treeheap.demo(demo_directory)
    assert (
        result.scores["exact"] == sum(output in references for _, output, references in result.examples) / 8
    )
    assert result.report_path.is_file()
    output = invoke_cli("demo", "--out", demo_directory).stdout
    assert f"{result.scores['exact']:.1%} of 8 held-out words" in output


@pytest.mark.parametrize("name", ["held-out.tsv", "audit.html"])
def test_demo_rejects_foreign_file_before_training(demo_directory, name):
    demo_directory.mkdir()
    (demo_directory / name).write_text("my notes")
    with pytest.raises(OutputError, match="force"):
        treeheap.demo(demo_directory)
    assert [path.read_text() for path in demo_directory.iterdir()] == ["my notes"]
