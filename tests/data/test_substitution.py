import numpy as np

from treeheap.data.batching import pad_batch
from treeheap.data.substitution import find_copied_tokens, substitute_copied_tokens
from treeheap.data.tokenizer import EOS


def encode_words(words):
    return pad_batch([[*word.encode(), EOS] for word in words])


def decode_words(batch):
    return [bytes(token for token in row if token > EOS).decode() for row in batch.tolist()]


def test_copied_tokens_exclude_stem_edges_and_ambiguous_repeats():
    source, target = encode_words(["spielen", "abcabc", "go"]), encode_words(["gespielt", "abcabc", "went"])
    actual = np.transpose(find_copied_tokens(source, target)).tolist()
    assert actual == [[0, 1, 3], [0, 2, 4], [0, 3, 5], [1, 2, 2], [1, 3, 3]]


def test_substitution_preserves_inflection_rule_and_its_inputs():
    rng = np.random.default_rng(0)
    stems = ["".join(rng.choice(list("abcdfhijkl"), rng.integers(3, 9))) for _ in range(100)]
    source, target = encode_words(f"{stem}en" for stem in stems), encode_words(f"ge{stem}t" for stem in stems)
    lemmas, forms = map(decode_words, substitute_copied_tokens(source, target, 0.5, rng))
    assert forms == [f"ge{lemma.removesuffix('en')}t" for lemma in lemmas]
    assert sum(lemma != f"{stem}en" for lemma, stem in zip(lemmas, stems, strict=True)) > 50
    assert decode_words(source) == [f"{stem}en" for stem in stems]
