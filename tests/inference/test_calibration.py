from collections import Counter

import msgspec
import numpy as np
import pytest
from scipy.special import expit

from treeheap.inference.analogy import AnalogyIndex
from treeheap.inference.batches import compute_padded_length
from treeheap.inference.calibration import fit_calibration, fit_logistic_regression
from treeheap.inference.confidence import Calibration, load_calibration
from treeheap.inference.coverage import compute_token_coverage, find_unread_words
from treeheap.inference.options import DecodingOptions
from treeheap.inference.search import Hypothesis
from treeheap.runs.run import Run
from treeheap.text.lexicon import Lexicon


def test_fit_logistic_regression_recovers_the_generating_weights():
    rng, expected = np.random.default_rng(0), np.array([1.0, -2.0, 0.5])
    features = np.column_stack((np.ones(20_000), rng.normal(1, 1, 20_000), rng.normal(3, 2, 20_000)))
    labels = rng.random(20_000) < expit(features @ expected)
    np.testing.assert_allclose(fit_logistic_regression(features, labels, np.zeros(3)), expected, atol=0.1)


def test_fit_logistic_regression_keeps_the_prior_for_constant_labels_and_features():
    features = np.full((100, 3), [1.0, 2.0, 3.0])
    weights = fit_logistic_regression(features, np.ones(100), np.array([0.0, -2.0, 1.0]))
    assert 0.9 < expit(features[0] @ weights) < 1 and weights[1:].tolist() == pytest.approx([-2, 1])


def recalibrate(translator, pairs, monkeypatch):
    calibration = msgspec.json.decode(fit_calibration(translator.run, pairs, threads=1), type=Calibration)
    monkeypatch.setattr(translator.confidence_estimator, "calibration", calibration)


@pytest.mark.parametrize("wrong_fraction", [0.2, 0.6])
def test_mean_confidence_matches_the_validation_accuracy(
    translator, unseen_pairs, wrong_fraction, monkeypatch
):
    wrong_count = round(wrong_fraction * len(unseen_pairs))
    pairs = [(word, "A") for word, _ in unseen_pairs[:wrong_count]] + unseen_pairs[wrong_count:]
    recalibrate(translator, pairs, monkeypatch)
    results = translator.translate_lines([word for word, _ in pairs], DecodingOptions(lexicon=False))
    accuracy = np.mean([result.text == target for result, (_, target) in zip(results, pairs, strict=True)])
    assert np.mean([result.confidence for result in results]) == pytest.approx(accuracy, abs=0.03)


def test_training_stores_a_calibration(run):
    assert load_calibration(Run.open(run)).weights


def test_too_few_validation_pairs_leave_the_confidence_uncalibrated(translator, unseen_pairs, monkeypatch):
    recalibrate(translator, unseen_pairs[:5], monkeypatch)
    best = translator.n_best(["badge"])[0][0]
    assert best.confidence == pytest.approx(np.exp(best.score))


def test_truncated_output_has_no_confidence(translator):
    assert translator.confidence_estimator.compute_confidence("a", 2, Hypothesis(-0.1, -5.0, [2], False)) == 0


def test_analogy_features_compare_with_the_nearest_other_entries():
    entries = {"walk": "W AO K", "wall": "W AO L", "cats": "K AE T S", "walks": "X"}
    index = AnalogyIndex(
        Lexicon.from_counts({word: Counter([text]) for word, text in entries.items()}), "symbols"
    )
    assert index.compute_confidence_features("walks", "W AO K S") == pytest.approx(
        [0.8, 0.75, 0.05, 0.2, 0.25, 0]
    )
    assert index.compute_confidence_features("walks", "W AA K Z") == pytest.approx(
        [0.8, 0.25, 0.55, 0.2, 0, 0.2]
    )
    assert AnalogyIndex(Lexicon.from_counts({}), "symbols").compute_confidence_features("a", "A") == [0] * 6


def test_token_coverage_splits_a_branch_between_its_adjacent_leaves():
    read_mass = np.array([[1.0, 0, 0, 9, 0, 2, 0]])  # three tokens and EOS, then three branches
    assert compute_token_coverage(read_mass, 4) == [1, 1, 1]


def test_find_unread_words_names_the_content_words_without_mass(sentence_run):
    codec = Run.open(sentence_run).tokenizer.source
    read_ids, unread_ids = codec.encode("The woman waits"), codec.encode("in a park.")
    source_ids = [*read_ids, *unread_ids, 1]
    read_mass = np.zeros((2, 2 * compute_padded_length(len(source_ids)) - 1))
    read_mass[:, : len(read_ids)] = 1
    assert find_unread_words(codec, source_ids, read_mass, 0.1) == ["park"]
    assert find_unread_words(codec, source_ids, read_mass + 1, 0.1) == []
