"""Reranks the outputs of a word-level run by their agreement with its stored entries.

A small network cannot memorize every stem, but the entries hold them all. A log-linear model over the
network's log probability and the features of `AnalogyIndex` redistributes the contenders' total probability.
"""

import math
from collections.abc import Sequence

import numpy as np

from treeheap.data.tokenizer import TextCodec
from treeheap.inference.analogy import RANKING_FEATURE_COUNT, AnalogyIndex
from treeheap.inference.search.base import Hypothesis, get_rank_key

NETWORK_FEATURE_COUNT = 2  # the log probability and the length
WEIGHT_COUNT = NETWORK_FEATURE_COUNT + RANKING_FEATURE_COUNT
PRIOR_PRECISION = 5.0  # of a normal prior around the network's ranking
MIN_LIKELIHOOD_GAIN = 8.4  # nats; a likelihood-ratio test of the six entry features at p = 0.01


def select_contenders(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Return the hypotheses that are reranked. They do not depend on the length of the n-best list."""
    return [hypothesis for hypothesis in hypotheses if hypothesis.is_contender and hypothesis.complete]


class Reranker:
    """Scores hypotheses against `analogies`. `codec` decodes their ids."""

    def __init__(self, analogies: AnalogyIndex, codec: TextCodec) -> None:
        self._analogies, self._codec = analogies, codec

    def compute_features(self, word: str, contenders: Sequence[Hypothesis]) -> list[list[float]]:
        """Return `WEIGHT_COUNT` values for each of `contenders`, the outputs for `word`."""
        outputs = [self._codec.decode(contender.ids) for contender in contenders]
        rows = zip(contenders, self._analogies.compute_ranking_features(word, outputs), strict=True)
        return [[contender.log_probability, len(contender.ids), *row] for contender, row in rows]

    def rerank(self, word: str, hypotheses: list[Hypothesis], weights: Sequence[float]) -> list[Hypothesis]:
        """Return `hypotheses`, whose scores are log probabilities, with new ones for the contenders."""
        contenders = select_contenders(hypotheses)
        if len(contenders) < 2:
            return hypotheses
        logits = [math.sumprod(weights, row) for row in self.compute_features(word, contenders)]
        offset = _log_sum_exp([contender.log_probability for contender in contenders]) - _log_sum_exp(logits)
        reranked = [
            contender._replace(score=logit + offset, log_probability=logit + offset)
            for contender, logit in zip(contenders, logits, strict=True)
        ]
        max_score = max(logits) + offset
        reranked += [
            other
            for other in hypotheses
            if not (other.is_contender and other.complete) and other.score < max_score
        ]
        return sorted(reranked, key=get_rank_key)


def _log_sum_exp(values: Sequence[float]) -> float:
    maximum = max(values)
    return maximum + math.log(sum([math.exp(value - maximum) for value in values]))


def fit_ranking_weights(
    features: Sequence[Sequence[Sequence[float]]], labels: Sequence[Sequence[bool]]
) -> tuple[float, ...]:
    """Return the most probable weights, or () if the entry features add no significant likelihood.

    Args:
        features: For each word, `Reranker.compute_features` of its contenders.
        labels: For each word, which of its contenders are right.
    """
    examples = [(rows, flags) for rows, flags in zip(features, labels, strict=True) if len(set(flags)) == 2]
    if not examples:
        return ()
    width = max(len(flags) for _, flags in examples)
    inputs = np.zeros((len(examples), width, WEIGHT_COUNT))
    targets, biases = np.zeros(inputs.shape[:2]), np.full(inputs.shape[:2], -np.inf)
    for index, (rows, flags) in enumerate(examples):
        inputs[index, : len(rows)], biases[index, : len(rows)] = rows, 0
        targets[index, : len(rows)] = np.divide(flags, sum(flags))
    weights, loss = _fit_softmax_regression(inputs, targets, biases)
    _, network_loss = _fit_softmax_regression(inputs[..., :NETWORK_FEATURE_COUNT], targets, biases)
    return tuple(weights.tolist()) if network_loss - loss >= MIN_LIKELIHOOD_GAIN else ()


def _fit_softmax_regression(
    inputs: np.ndarray, targets: np.ndarray, biases: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the weights that minimize the cross-entropy plus the prior's penalty, and that minimum."""
    from scipy.optimize import minimize  # translating does not need SciPy
    from scipy.special import log_softmax

    prior_weights = np.eye(inputs.shape[2])[0]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs, deviation = log_softmax(inputs @ weights + biases, axis=1), weights - prior_weights
        loss = PRIOR_PRECISION / 2 * deviation @ deviation - targets[targets > 0] @ log_probs[targets > 0]
        return loss, PRIOR_PRECISION * deviation + np.tensordot(np.exp(log_probs) - targets, inputs)

    result = minimize(compute_loss, prior_weights, jac=True)
    return result.x, result.fun
