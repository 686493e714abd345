import pytest

import treeheap


@pytest.fixture(scope="session")
def translator(run):
    return treeheap.load(run, device="cpu")


@pytest.fixture(scope="session")
def result(translator, unseen_pairs):
    return treeheap.audit(translator, unseen_pairs)


@pytest.fixture
def train_briefly(tmp_path, pairs, tiny):
    """Return a function that trains a run for one epoch, with additional settings, and does not export it."""

    def train_run(corpus=pairs[:200], **settings):
        treeheap.train(corpus, tmp_path / "run", export=False, **{**tiny, "epochs": 1, **settings})
        return tmp_path / "run"

    return train_run


@pytest.fixture
def write_corpus(tmp_path):
    """Return a function that writes rows to a TSV file and returns its path. An empty row is a blank line."""

    def write_rows(rows):
        path = tmp_path / "test.tsv"
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write_rows
