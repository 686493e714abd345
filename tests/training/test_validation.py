import numpy as np
import pytest
import sacrebleu
import torch

import treeheap
from treeheap.data.batching import TokenizedDataset
from treeheap.models.teacher_forcing import compute_sentence_nll
from treeheap.training import validation
from treeheap.training.distributed import ProcessGroup
from treeheap.training.validation import Validator


@pytest.fixture(scope="module")
def translator(run):
    return treeheap.load(run, device="cpu", int8=False)


@pytest.fixture(scope="module")
def noisy_pairs(unseen_pairs):
    """Every third source has only a wrong target, and some others have a wrong one besides the right one."""
    pairs = [
        (source, target + " A" * (index % 3 == 0)) for index, (source, target) in enumerate(unseen_pairs)
    ]
    return pairs + [(source, "B B") for source, _ in unseen_pairs[:20]]


def validate_pairs(translator, pairs, is_word_level):
    dataset = TokenizedDataset.from_pairs(translator.tokenizer, pairs)
    validator = Validator.from_dataset(dataset, translator.tokenizer, is_word_level)
    return validator.validate(translator.model, ProcessGroup(torch.device("cpu"))), dataset


def test_exact_match_equals_that_of_greedy_search(translator, noisy_pairs):
    result, dataset = validate_pairs(translator, noisy_pairs, is_word_level=True)
    sources = list(dict(noisy_pairs))
    outputs = translator.translate(sources, beam=1, raw=True, lexicon=False)
    expected = np.mean([pair in noisy_pairs for pair in zip(sources, outputs, strict=True)])
    assert 0.5 < expected < 0.7
    assert (result.score_key, result.score) == ("valid_exact", pytest.approx(expected))
    nll_sum = compute_sentence_nll(translator.model, dataset).sum()
    assert result.nll == pytest.approx(nll_sum / dataset.lengths[:, 1].sum())


def test_chrf_equals_that_of_greedy_translations(translator, noisy_pairs):
    result, _ = validate_pairs(translator, noisy_pairs[:100], is_word_level=False)
    sources, targets = zip(*noisy_pairs[:100], strict=True)
    outputs = translator.translate(sources, beam=1, raw=True, lexicon=False)
    expected = sacrebleu.corpus_chrf(outputs, [targets]).score
    assert (result.score_key, result.score) == ("valid_chrf", pytest.approx(expected))


def test_pairs_that_are_too_long_to_decode_get_only_an_nll(translator, noisy_pairs, monkeypatch):
    monkeypatch.setattr(validation, "MAX_CHRF_LENGTH", 2)
    assert list(validate_pairs(translator, noisy_pairs, False)[0].get_metrics()) == ["valid_nll"]


def test_sample_respects_both_limits(translator, pairs):
    dataset = TokenizedDataset.from_pairs(translator.tokenizer, pairs)
    assert len(dataset.sample(max_pairs=10, max_tokens=1000)) == 10
    assert 90 <= dataset.sample(max_pairs=1000, max_tokens=100).lengths[:, 1].sum() <= 100
