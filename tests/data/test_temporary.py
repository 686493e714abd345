import tempfile
from pathlib import Path

import pytest

from treeheap.data.batching import TokenizedDataset
from treeheap.data.cache import CorpusCache
from treeheap.data.tokenizer import learn_tokenizer
from treeheap.errors import OutputError


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("pair_count", [1, 100_000])
def test_a_full_temporary_directory_is_named(monkeypatch, tmp_path, pair_count):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("r+b"))  # noqa: SIM115
    pairs = [("a", "b")] * pair_count
    with pytest.raises(OutputError, match=f"{tmp_path}.*TMPDIR"):
        CorpusCache(pairs)
    with pytest.raises(OutputError, match=f"{tmp_path}.*TMPDIR"):
        TokenizedDataset.from_pairs(learn_tokenizer(["a"], ["b"], "chars"), pairs)
