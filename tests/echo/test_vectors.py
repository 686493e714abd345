from functools import partial

import numpy as np
import pytest

import treeheap
from treeheap.echo import read_vectors
from treeheap.errors import InputError

VECTORS = np.random.default_rng(0).normal(size=(100, 8)).round()


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, *(partial(np.asarray, dtype=dtype) for dtype in (">f8", "f2", "i1"))]
)
def test_read_vectors_is_independent_of_layout_and_dtype(tmp_path, convert):
    np.save(tmp_path / "v.npy", convert(VECTORS))
    assert (read_vectors(tmp_path / "v.npy")[0] == VECTORS).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.array([[{}]]), "numeric dtype"),
        (np.array([["a"]]), "real numbers"),
        (np.ones(4), "one vector per row"),
        (np.ones((0, 4)), "one vector per row"),
        (np.array([[1], [np.nan]]), "row 1 has NaN"),
        (b"", "numpy.save"),
        (b"\x93NUMPY\x01\x00\x04\x00{'a(", "numpy.save"),
        (b"0.1,0.2\n0.3,0.4\n", "numpy.save"),
    ],
)
def test_echo_command_names_an_invalid_file_and_the_cause(tmp_path, invoke_cli, content, message):
    path = tmp_path / "v.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.save(path, content)
    result = invoke_cli("echo", "--vectors", path)
    assert result.returncode == 1
    assert message in result.stderr
    assert "v.npy" in result.stderr


def test_read_vectors_reports_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"missing\.npy: .*pass a \.npy file"):
        read_vectors(tmp_path / "missing.npy")


def test_read_vectors_concatenates_ensemble_members_and_omits_placeholders(tmp_path, pairs, tiny):
    sentences = [f"The dog sees {source} in the park." for source, _ in pairs[:100]]
    corpus = [(sentence, sentence.replace("dog", "cat")) for sentence in sentences]
    treeheap.train(corpus, tmp_path, ensemble=2, epochs=1, export=False, threads=1, **tiny)
    translator = treeheap.load(tmp_path, int8=False)
    tokenizer = translator.run.tokenizer
    assert tokenizer.placeholder_ids
    vectors, token_texts = read_vectors(tmp_path)
    assert token_texts == tokenizer.tokens[len(tokenizer.placeholder_ids) :]
    for member, columns in zip(translator.model.members, np.hsplit(vectors, 2), strict=True):
        assert (columns == member.embedding.weight[-len(token_texts) :].numpy()).all()
