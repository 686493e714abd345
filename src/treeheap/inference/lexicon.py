"""Pronunciation dictionaries with variant probabilities, for Montreal Forced Aligner and Kaldi."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treeheap.errors import ConfigError, InputError
from treeheap.inference.defaults import DEFAULT_THRESHOLD, DEFAULT_VARIANT_COUNT
from treeheap.inference.options import DecodingOptions
from treeheap.inference.preprocessing import check_text
from treeheap.inference.results import LineWarning, Translation, WarningLog
from treeheap.inference.translator import Translator, load
from treeheap.storage.files import StrPath

CHUNK_WORDS = 4096  # translated per call, which bounds the memory of the intermediate results
MIN_PRINTED_PROBABILITY = 1e-6  # Kaldi rejects 0


class LexiconRow(NamedTuple):
    """One pronunciation of a word."""

    word: str
    probability: float  # the variants of a word sum to 1
    phones: str

    def format_line(self) -> str:
        """Return the tab-separated row. Montreal Forced Aligner would read `1e-05` as a phone."""
        return f"{self.word}\t{max(self.probability, MIN_PRINTED_PROBABILITY):.6f}\t{self.phones}"


def build_lexicon(
    run: Translator | StrPath,
    words: Iterable[str],
    *,
    n_best: int = DEFAULT_VARIANT_COUNT,
    threshold: float = DEFAULT_THRESHOLD,
    beam: int | None = None,
    lexicon: bool = True,
) -> list[LexiconRow]:
    """Return the variants of each distinct word, in input order and most probable first.

    A word for which the run has no output gets a logged warning and no row.

    Args:
        run: A word-level run, or its `Translator`.
        words: Lines with a word each. A line that has spaces is split at them.
        n_best: The maximum number of variants of a word.
        threshold: Drop variants, other than the best, with less than this probability among the `n_best`.
        beam: The beam width, by default the run's. It is raised to `n_best`.
        lexicon: Take the variants of known words from the entries that the run stores.

    Raises:
        TreeheapError: If an option is out of range, the run is not word-level or takes tags, or a line of
            `words` has several columns.
    """
    if not 0 <= threshold <= 1:
        raise ConfigError(f"`threshold` is {threshold}; it must be from 0 to 1")
    options = DecodingOptions(beam, lexicon=lexicon, n_best=n_best, confidence=False)
    translator = run if isinstance(run, Translator) else load(run)
    profile = translator.pipeline.profile
    if not profile.is_word_level or profile.has_features:
        raise ConfigError(
            f"{translator.run.directory} was not trained on single words without tags, so it cannot "
            "write a lexicon; translate with it instead"
        )
    line_numbers = _collect_words(words)
    distinct_words, rows, warning_log = list(line_numbers), [], WarningLog()
    for start in range(0, len(distinct_words), CHUNK_WORDS):
        for result in translator.translate_lines(distinct_words[start : start + CHUNK_WORDS], options):
            # The phones of only a part of a word would be a wrong pronunciation.
            is_whole = all(unit.unit.origin != "unknown" for unit in result.units)
            variants = [
                other for other in result.translations if is_whole and other.complete and other.text.strip()
            ]
            rows += _select_variants(result.source, variants, threshold)
            omission = LineWarning("omitted_word", f"{result.source!r:.60} is omitted from the lexicon")
            warning_log.add(
                line_numbers[result.source], result.warnings if variants else [*result.warnings, omission]
            )
    warning_log.summarize()
    return rows


def _collect_words(lines: Iterable[str]) -> dict[str, int]:
    """Map each distinct word to the number of its first line."""
    if isinstance(lines, str):
        raise InputError("`words` is one string; pass a list of strings, such as [word]")
    line_numbers: dict[str, int] = {}
    for line_number, line in enumerate(lines, 1):
        check_text(line, f"line {line_number}")
        if "\t" in line.strip():
            raise InputError(f"line {line_number} of `words` has several columns; keep only the words")
        for word in line.split():
            line_numbers.setdefault(word, line_number)
    return line_numbers


def _select_variants(word: str, translations: Sequence[Translation], threshold: float) -> list[LexiconRow]:
    weights: dict[str, float] = {}
    for translation in translations:
        phones = " ".join(translation.text.split())
        weight = math.exp(translation.log_probability - translations[0].log_probability)
        weights[phones] = weights.get(phones, 0.0) + weight
    min_weight = min(threshold * sum(weights.values()), max(weights.values(), default=0.0))
    kept = sorted((item for item in weights.items() if item[1] >= min_weight), key=lambda item: -item[1])
    total_weight = sum(weight for _, weight in kept)
    return [LexiconRow(word, weight / total_weight, phones) for phones, weight in kept]
