"""The confidence of an output: a logistic function of a few features, fitted on validation data.

It estimates the probability that the output of a word-level run is right, and otherwise the output's
sentence chrF divided by 100.
"""

import math

import msgspec

from treeheap.errors import CorruptFileError
from treeheap.inference.analogy import CONFIDENCE_FEATURE_COUNT, AnalogyIndex
from treeheap.inference.reranking import WEIGHT_COUNT
from treeheap.inference.search import Hypothesis
from treeheap.runs.run import CALIBRATION, Run

BASE_FEATURE_COUNT = 4
MIN_SURPRISAL = 1e-3  # nats; keeps the logarithm finite


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of a run's calibration file, which the run's format version covers.

    Attributes:
        weights: One for each value of `ConfidenceEstimator.compute_features`; empty if none were fitted.
        min_coverage: Source words with less read mass than this count as unread.
        ranking_weights: One for each value of `Reranker.compute_features`; empty if outputs are not reranked.
    """

    weights: tuple[float, ...] = ()
    min_coverage: float = 0.0
    ranking_weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.ranking_weights) not in (0, WEIGHT_COUNT):
            raise ValueError(f"it has {len(self.ranking_weights)} ranking weights instead of {WEIGHT_COUNT}")


class ConfidenceEstimator:
    """Estimates the confidence of a run's outputs. `analogies` indexes the run's stored entries, if any."""

    def __init__(self, run: Run, analogies: AnalogyIndex | None) -> None:
        self.calibration, self._target_codec = load_calibration(run), run.tokenizer.target
        self._analogies = analogies
        feature_count = BASE_FEATURE_COUNT + (CONFIDENCE_FEATURE_COUNT if self._analogies else 0)
        if len(self.calibration.weights) not in (0, feature_count):
            raise CorruptFileError(
                f"the calibration of {run.directory} has {len(self.calibration.weights)} weights, "
                f"and {feature_count} are expected; restore the run from a copy"
            )

    def compute_confidence(self, source: str, source_length: int, hypothesis: Hypothesis) -> float:
        """Return a value from 0 to 1. Without fitted weights, it is the exponential of the score.

        Args:
            source: The text that the network received.
            source_length: Its number of ids.
            hypothesis: The best output.
        """
        if not hypothesis.complete:
            return 0.0
        if not self.calibration.weights:
            return math.exp(min(hypothesis.score, 0.0))
        logit = math.sumprod(
            self.calibration.weights, self.compute_features(source, source_length, hypothesis)
        )
        return 0.5 + 0.5 * math.tanh(logit / 2)  # the logistic function, without overflow

    def compute_features(self, source: str, source_length: int, hypothesis: Hypothesis) -> list[float]:
        """Return the inputs of the logistic function. They do not depend on the other hypotheses."""
        surprisal = max(-hypothesis.log_probability, MIN_SURPRISAL)
        features = [1.0, math.log(surprisal), math.log(len(hypothesis.ids) + 1), math.log(source_length)]
        if self._analogies:
            output = self._target_codec.decode(hypothesis.ids)
            features += self._analogies.compute_confidence_features(source, output)
        return features


def load_calibration(run: Run) -> Calibration:
    """Return the calibration that `run` stores, or an empty one.

    Raises:
        CorruptFileError: If the stored file is invalid.
    """
    if CALIBRATION not in run.files:
        return Calibration()
    try:
        return msgspec.json.decode(run.read(CALIBRATION), type=Calibration)
    except msgspec.DecodeError as error:
        raise CorruptFileError(f"the calibration of {run.directory} is invalid: {error}") from None
