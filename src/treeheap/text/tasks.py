"""Recognizes the kind of task that a corpus is, from a sample of its pairs."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import regex

from treeheap.text.profile import Level
from treeheap.text.scripts import estimate_word_count, has_letter

MAX_SAMPLE_SIZE = 5000
_MAX_SINGLE_WORD_MEAN = 1.5
_MAX_ENTRY_WORD_MEAN = 4  # lexicon entries may be phrases, or syllables with spaces between them
_MAX_SYMBOL_TYPES = 300
_MAX_SYLLABLE_TYPES = 3000
_MIN_COPY_SIMILARITY = 0.5  # for words; sentences in related languages reach that too
_MIN_SENTENCE_COPY_SIMILARITY = 0.82
_MAX_DECOMPOSED_FRACTION = 0.6

_MODIFIER = regex.compile(r"[\p{M}\p{Lm}\p{Sk}]")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W{0,3}\Z")
# IPA letters and marks, without those that ordinary orthographies use.
_PHONETIC = regex.compile("[[\u0250-\u02af]--[əɛɔɓɗɣɖʋɲ]]|[ˈˌːʰʲʷ\u0361˥-˩]", regex.V1)


@dataclass(frozen=True)
class Task:
    """The kind of a corpus.

    Attributes:
        level: What one source is.
        source_kind: The tokenizer kind that suits the sources.
        target_kind: The kind that suits the targets.
        is_copy_task: Targets are similar to their sources.
        is_target_phonetic: Targets are transcriptions, in which case and spelling are not orthographic.
        decomposes_source: A `chars` tokenizer should apply NFD to sources.
        decomposes_target: It should do so to targets too, so that both sides keep sharing tokens.
    """

    level: Level
    source_kind: str
    target_kind: str
    is_copy_task: bool
    is_target_phonetic: bool
    decomposes_source: bool
    decomposes_target: bool


def detect_task(sources: Sequence[str], targets: Sequence[str], has_features: bool = False) -> Task:
    """Classify a corpus.

    Args:
        sources: A non-empty sample of sources, without their tags.
        targets: Their targets.
        has_features: The sources came with tags, which makes the task word-level.

    Returns:
        The task.
    """
    sources, targets = (texts[:: len(texts) // MAX_SAMPLE_SIZE + 1] for texts in (sources, targets))
    source_words, target_words = (fmean(map(estimate_word_count, texts)) for texts in (sources, targets))
    are_source_symbols, are_target_symbols = _are_symbols(sources), _are_symbols(targets)
    is_target_phonetic = are_target_symbols or is_phonetic(targets)
    similarity = 0.0 if is_target_phonetic else _compute_similarity(sources, targets)

    are_entries = source_words <= _MAX_ENTRY_WORD_MEAN and _get_fraction(_SENTENCE_END, sources) < 0.1
    level: Level
    has_entry_targets = (
        is_target_phonetic or similarity >= _MIN_SENTENCE_COPY_SIMILARITY or _are_syllables(targets)
    )
    if 2 * sum(map(has_letter, sources)) < len(sources):
        level = "sequence"
    elif are_source_symbols:
        level = "word" if target_words < _MAX_SINGLE_WORD_MEAN else "sequence"
    elif has_features or source_words < _MAX_SINGLE_WORD_MEAN or (are_entries and has_entry_targets):
        level = "word"
    else:
        level = "sentence"
    is_copy_task = similarity >= (_MIN_COPY_SIMILARITY if level == "word" else _MIN_SENTENCE_COPY_SIMILARITY)

    uses_characters = level == "word" or is_copy_task
    if are_source_symbols:
        source_kind = "symbols"
    else:
        source_kind = "chars" if uses_characters or source_words < _MAX_SINGLE_WORD_MEAN else "subword"
    if are_target_symbols or (level == "word" and not is_copy_task and _are_syllables(targets)):
        target_kind = "symbols"
    elif is_copy_task or is_target_phonetic or target_words < _MAX_SINGLE_WORD_MEAN:
        target_kind = "chars"
    else:
        target_kind = "chars" if level == "word" and target_words <= _MAX_ENTRY_WORD_MEAN else "subword"

    decomposes = _shrinks_when_decomposed(sources)
    if is_copy_task:  # decoding composes, which is lossless only for targets in NFC
        decomposes = decomposes and all(unicodedata.is_normalized("NFC", target) for target in targets)
    return Task(
        level=level,
        source_kind=source_kind,
        target_kind=target_kind,
        is_copy_task=is_copy_task,
        is_target_phonetic=is_target_phonetic or target_kind == "symbols",
        decomposes_source=decomposes,
        decomposes_target=decomposes and is_copy_task,
    )


def is_phonetic(texts: Sequence[str]) -> bool:
    """Return whether at least a tenth of `texts` have a character that only the IPA uses."""
    return _get_fraction(_PHONETIC, texts) >= 0.1


def _get_fraction(pattern: regex.Pattern[str], texts: Sequence[str]) -> float:
    return sum(pattern.search(text) is not None for text in texts) / max(len(texts), 1)


def _are_symbols(texts: Sequence[str]) -> bool:
    """Return whether `texts` consist of a small set of short tokens between spaces, such as phones."""
    tokens = [token for text in texts for token in text.split(" ")]
    types = set(tokens)
    if len(tokens) < _MAX_SINGLE_WORD_MEAN * len(texts):
        return False
    lengths = {token: len(_MODIFIER.sub("", token)) for token in types}
    base_length = max(fmean(lengths.values()), fmean(map(lengths.__getitem__, tokens)))
    if base_length <= 1.5 and len(types) <= _MAX_SYMBOL_TYPES:  # even a tiny sample shows this
        return True
    return base_length <= 3 and len(types) <= min(_MAX_SYMBOL_TYPES, len(tokens) / 4)


def _are_syllables(texts: Sequence[str]) -> bool:
    """Return whether `texts` consist of a closed set of tokens between spaces, such as pinyin syllables."""
    tokens = [token for text in texts for token in text.split(" ")]
    types = set(tokens)
    if len(tokens) < _MAX_SINGLE_WORD_MEAN * len(texts) or len(types) > _MAX_SYLLABLE_TYPES:
        return False
    return len(types) <= len(tokens) / 8 and fmean(len(_MODIFIER.sub("", token)) for token in types) <= 4.5


def _compute_similarity(sources: Sequence[str], targets: Sequence[str]) -> float:
    """Return the mean of 2 * longest common subsequence / total length, ignoring case."""
    from rapidfuzz.distance import Indel  # only training needs it

    return fmean(
        Indel.normalized_similarity(*(unicodedata.normalize("NFD", text[:500].casefold()) for text in pair))
        for pair in zip(sources, targets, strict=False)
    )


def _shrinks_when_decomposed(texts: Sequence[str]) -> bool:
    """Return whether NFD leaves far fewer letters, as for Hangul, Vietnamese and polytonic Greek."""
    letters = "".join(filter(str.isalpha, set(unicodedata.normalize("NFC", " ".join(texts).lower()))))
    return 0 < len(set(unicodedata.normalize("NFD", letters))) <= _MAX_DECOMPOSED_FRACTION * len(letters)
