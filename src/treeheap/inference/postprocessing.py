"""The last stage of translation: hypotheses to lines of text, with confidences and warnings."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from treeheap.inference.combination import select_combinations
from treeheap.inference.confidence import ConfidenceEstimator
from treeheap.inference.coverage import find_unread_words
from treeheap.inference.options import DecodingOptions
from treeheap.inference.preprocessing import PreparedLine, Request
from treeheap.inference.results import LineResult, LineWarning, Translation, UnitResult
from treeheap.inference.search import Hypothesis
from treeheap.runs.run import Run
from treeheap.text.pipeline import TextPipeline
from treeheap.text.units import Unit

LONG_SOURCE_FACTOR = 1.5  # relative to the longest training source
MAX_QUOTED_LENGTH = 60


def remove_line_breaks(text: str) -> str:
    """Replace line breaks by spaces. Byte tokens let a model write any character."""
    return text.replace("\n", " ").replace("\r", " ")


def remove_duplicates(translations: Iterable[Translation]) -> list[Translation]:
    """Keep the first of the translations that have equal text."""
    by_text: dict[str, Translation] = {}
    for translation in translations:
        by_text.setdefault(translation.text, translation)
    return list(by_text.values())


class Postprocessor:
    """Restores each unit's text, and joins the units of a line."""

    def __init__(self, run: Run, pipeline: TextPipeline, estimator: ConfidenceEstimator) -> None:
        self._tokenizer, self._pipeline = run.tokenizer, pipeline
        self._max_training_length = run.corpus.longest_source
        self._run_beam = run.config.beam
        self._estimator = estimator

    def build_result(
        self, prepared: PreparedLine, outputs: Mapping[Request, list[Hypothesis]], options: DecodingOptions
    ) -> LineResult:
        """Return the result of a line, given the hypotheses of each of its requests."""
        units, warnings = [], list(prepared.warnings)
        for unit, request in zip(prepared.line.units, prepared.requests, strict=True):
            if request is None:
                units.append(UnitResult(unit, self._convert_entries(unit), None))
                continue
            hypotheses = outputs[request]
            translations = self._convert_hypotheses(unit, request, hypotheses, options)
            units.append(UnitResult(unit, remove_duplicates(translations), hypotheses[0]))
            warnings += self._find_warnings(unit, request, hypotheses[0])
        first_of_each_kind = {warning.kind: warning for warning in reversed(warnings)}
        line_warnings = tuple(reversed(first_of_each_kind.values()))
        weights = self._get_score_weights(units, options)
        alternatives = [
            self._join_parts(prepared, parts, weights, line_warnings, options)
            for parts in self._select_alternatives(units, weights, options)
        ]
        return LineResult(remove_duplicates(alternatives), line_warnings, prepared.text, tuple(units))

    def _convert_entries(self, unit: Unit) -> list[Translation]:
        """A stored entry's probability is its relative frequency.

        Entries that each occur once are the variants that a dictionary lists, and all of them are right.
        """
        if unit.origin == "unknown":
            return [Translation("", 0.0, 0.0, [], True, confidence=0.0)]
        total_count, translations = sum(entry.count for entry in unit.entries), []
        for text, count in unit.entries:
            log_probability, ids = math.log(count / total_count), self._tokenizer.target.encode(text)
            confidence = 1.0 if total_count == len(unit.entries) else count / total_count
            translations.append(
                Translation(text, log_probability, log_probability, ids, True, confidence=confidence)
            )
        return translations

    def _convert_hypotheses(
        self, unit: Unit, request: Request, hypotheses: Sequence[Hypothesis], options: DecodingOptions
    ) -> Iterator[Translation]:
        best, is_word_level = hypotheses[0], self._pipeline.profile.is_word_level
        best_confidence = 0.0
        if options.confidence:
            best_confidence = self._estimator.compute_confidence(unit.text, len(request.source_ids), best)
        for score, log_probability, ids, complete, *_ in hypotheses:
            text = self._tokenizer.target.decode(ids)
            if not options.raw:
                text = self._pipeline.restore_unit(unit, text)
            # Only best outputs are calibrated, so an alternative's confidence is relative to the best one's.
            gap = log_probability - best.log_probability if is_word_level else score - best.score
            confidence = best_confidence * math.exp(min(gap, 0.0)) if complete else 0.0
            yield Translation(text, score, log_probability, ids, complete, confidence=confidence)

    def _find_warnings(self, unit: Unit, request: Request, best: Hypothesis) -> list[LineWarning]:
        if not best.complete:
            return [LineWarning("truncated", "the output was truncated at the length limit")]
        if len(request.source_ids) > LONG_SOURCE_FACTOR * self._max_training_length:
            message = (
                f"the source has {len(request.source_ids) - 1:,} tokens and training sources had at most "
                f"{self._max_training_length - 1:,}, so the model may omit parts of it"
            )
            return [LineWarning("long_source", message)]
        min_coverage = self._estimator.calibration.min_coverage
        if min_coverage and best.read_mass is not None:
            words = find_unread_words(
                self._tokenizer.source, request.source_ids, best.read_mass, min_coverage
            )
            if words:
                quoted = f"{' '.join(words)[:MAX_QUOTED_LENGTH]!r}"
                return [
                    LineWarning("unread_words", f"the model did not read {quoted}, so the output may omit it")
                ]
        return []

    def _select_alternatives(
        self, units: Sequence[UnitResult], weights: Sequence[float], options: DecodingOptions
    ) -> list[list[Translation]]:
        """Return the best combinations of one translation of each unit."""
        count = options.n_best or options.resolve_beam(self._run_beam)
        if len(units) == 1:
            return [[translation] for translation in units[0].translations[:count]]
        costs = []
        for (best, *others), weight in zip((unit.translations for unit in units), weights, strict=True):
            # A truncated alternative may have a higher score than a complete one that ranks above it.
            others = [other for other in others if other.complete == best.complete]
            costs.append([0.0, *(weight * (best.score - other.score) for other in others)])
        return [
            [unit.translations[ranks.get(index, 0)] for index, unit in enumerate(units)]
            for ranks in select_combinations(costs, count)
        ]

    def _get_score_weights(self, units: Sequence[UnitResult], options: DecodingOptions) -> list[float]:
        """Log probabilities add up, and means per token are weighted by the lengths of the best outputs."""
        if len(units) == 1 or not options.should_normalize_length(self._pipeline.profile):
            return [1.0] * len(units)
        lengths = [len(unit.translations[0].ids) + 1 for unit in units]
        total_length = sum(lengths)
        return [length / total_length for length in lengths]

    def _join_parts(
        self,
        prepared: PreparedLine,
        parts: Sequence[Translation],
        weights: Sequence[float],
        warnings: tuple[LineWarning, ...],
        options: DecodingOptions,
    ) -> Translation:
        texts = [part.text for part in parts]
        text = "".join(texts) if options.raw else self._pipeline.join_line(prepared.line, texts)
        return Translation(
            remove_line_breaks(text),
            float(math.sumprod(weights, [part.score for part in parts])),
            math.fsum([part.log_probability for part in parts]),
            [token_id for part in parts for token_id in part.ids],
            all(part.complete for part in parts),
            confidence=self._join_confidences(parts, weights, warnings) if options.confidence else None,
            warnings=warnings,
        )

    def _join_confidences(
        self, parts: Sequence[Translation], weights: Sequence[float], warnings: tuple[LineWarning, ...]
    ) -> float:
        if not parts:  # the line is copied; a warning says that it may have needed translation
            return 0.0 if warnings else 1.0
        confidences = [part.confidence or 0.0 for part in parts]
        if self._pipeline.profile.is_word_level:
            return math.prod(confidences)
        return min(math.sumprod(weights, confidences), 1.0)
