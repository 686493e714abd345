"""Learns a text profile from a sample of a corpus."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from treeheap.text.case import capitalize_first, convert_to_lower, convert_to_upper, is_all_capitals
from treeheap.text.copy_rates import copies_letterless, learn_protected_classes
from treeheap.text.features import split_features
from treeheap.text.normalization import compose_text, find_fallback
from treeheap.text.profile import LetterCase, TextProfile
from treeheap.text.scripts import CASED_WORD, CJK_SPACES, is_cjk
from treeheap.text.segmentation import strip_final_punctuation
from treeheap.text.sentences import SentenceProcessor
from treeheap.text.spans import LETTERLESS, SPAN_CLASSES
from treeheap.text.tasks import Task
from treeheap.text.word_statistics import count_words

MAX_WORDS = 30_000
MIN_UNIT_LENGTH = 60
_MAX_SAMPLE_SIZE = 30_000  # pairs, for the statistics that need the span patterns or the segmenter
_MIN_WORD_COUNT = 2
_JOINERS = "\u200c\u200d"  # these are part of the spelling in Persian and Indic scripts


def learn_profile(
    sources: Sequence[str],
    targets: Sequence[str],
    task: Task,
    *,
    has_features: bool = False,
    source_language: str | None = None,
    target_language: str | None = None,
) -> TextProfile:
    """Learn how to process the text of a corpus.

    Args:
        sources: A non-empty sample of the training sources.
        targets: Their targets.
        task: The result of `detect_task` for the sample.
        has_features: Sources are `text<TAB>tags`.
        source_language: A BCP 47 code, if known.
        target_language: Likewise.

    Returns:
        The profile. The fields that depend on the tokenizer keep their defaults.
    """
    feature_tags = None
    if has_features:
        sources, tag_lists = zip(*map(split_features, sources), strict=True)
        feature_tags = tuple(tag for tag, _ in Counter(chain.from_iterable(tag_lists)).most_common())
    sources = [compose_text(source).strip() for source in sources]
    case = _detect_case(sources, tolerance=0 if task.level == "sequence" else 0.02)
    has_dotless_i = detect_dotless_i(sources, source_language)
    converted = sources
    if case != "mixed":
        convert = convert_to_lower if case == "lower" else convert_to_upper
        converted = [convert(source, has_dotless_i) for source in sources]
    profile = TextProfile(
        level=task.level,
        alphabet=_learn_alphabet(converted, task),
        keeps_space_runs=sum("  " in source for source in sources) >= 0.2 * len(sources),
        composes_targets=not task.is_target_phonetic and _is_mostly_composed(targets),
        is_copy_task=task.is_copy_task,
        language=source_language,
        case=case,
        keeps_capitals=sum(map(is_all_capitals, sources)) >= 0.2 * len(sources),
        restores_case=not task.is_target_phonetic and _is_case_orthographic(targets),
        has_dotless_i=has_dotless_i,
        target_has_dotless_i=detect_dotless_i(targets, target_language),
        feature_tags=feature_tags,
    )
    if task.level == "sentence":
        return _add_sentence_fields(profile, sources, targets, task)
    return _add_word_fields(profile, sources, targets, task)


def merge_profiles(base: TextProfile, new: TextProfile) -> TextProfile:
    """Return the profile of a model that was trained under `base`, and is fine-tuned on a corpus of `new`."""
    tags = None if new.feature_tags is None else (*(base.feature_tags or ()), *new.feature_tags)
    return replace(
        new,
        alphabet="".join(sorted(set(base.alphabet + new.alphabet))),
        language=new.language or base.language,
        case=new.case if new.case == base.case else "mixed",
        has_dotless_i=base.has_dotless_i or new.has_dotless_i,
        target_has_dotless_i=base.target_has_dotless_i or new.target_has_dotless_i,
        words=" ".join(list(dict.fromkeys(f"{base.words} {new.words}".split()))[: 2 * MAX_WORDS]),
        has_all_words=base.has_all_words,
        sentence_openers=tuple(dict.fromkeys(base.sentence_openers + new.sentence_openers)),
        max_unit_length=max(base.max_unit_length, new.max_unit_length),
        max_words=max(base.max_words, new.max_words) if base.max_words and new.max_words else new.max_words,
        word_punctuation="".join(sorted(set(base.word_punctuation + new.word_punctuation))),
        feature_tags=None if tags is None else tuple(dict.fromkeys(tags)),
    )


def detect_dotless_i(texts: Sequence[str], language: str | None = None) -> bool:
    """Return whether `texts` are in Turkish or another language that pairs I with ı."""
    if language and language.split("-")[0].lower() in ("tr", "az", "tur", "aze"):
        return True
    dotless_count = sum(text.count("ı") + text.count("İ") for text in texts)
    return dotless_count > 0.05 * sum(text.count("i") + text.count("I") for text in texts)


def _detect_case(sources: Sequence[str], tolerance: float) -> LetterCase:
    """Return the only case of `sources`, apart from a fraction `tolerance` of them, or a single one."""
    upper_count = sum(source != source.lower() for source in sources)
    lower_count = sum(source != source.upper() for source in sources)
    max_exceptions = max(tolerance * len(sources), 1) if tolerance else 0
    if upper_count <= max_exceptions and lower_count > 2 * upper_count:
        return "lower"
    if lower_count <= max_exceptions and upper_count > 2 * lower_count:
        return "upper"
    return "mixed"


def _is_mostly_composed(texts: Sequence[str]) -> bool:
    """Return whether all `texts` are in NFC, or over twice as many violate NFD as violate NFC."""
    non_nfc_count = sum(not unicodedata.is_normalized("NFC", text) for text in texts)
    non_nfd_count = sum(not unicodedata.is_normalized("NFD", text) for text in texts)
    return not non_nfc_count or 2 * non_nfc_count < non_nfd_count


def _is_case_orthographic(targets: Sequence[str]) -> bool:
    """Return False for a notation such as X-SAMPA or a program, in which capitals occur inside words."""
    words = [word for target in targets[:_MAX_SAMPLE_SIZE] for word in CASED_WORD.findall(target)]
    mixed_count = sum(not (word.islower() or word.istitle() or word.isupper()) for word in words)
    return mixed_count <= 0.05 * len(words)


def _learn_alphabet(sources: Sequence[str], task: Task) -> str:
    """Keep each character unless it is a rare variant of a more frequent one."""
    line_counts = Counter(chain.from_iterable(map(set, sources)))
    is_verbatim = task.is_copy_task or task.level == "sequence"
    min_letter_count = 3 if task.level == "sentence" and not is_verbatim else 1
    alphabet = {" "}
    for character, count in sorted(line_counts.items(), key=lambda item: (-item[1], item[0])):
        fallback = find_fallback(character, alphabet)
        is_frequent = count >= max(0.01 * len(sources), 3)
        if fallback is None or task.level == "sequence":
            is_kept = True
        elif unicodedata.category(character)[0] in "LMN" or character in _JOINERS:
            is_kept = count >= min_letter_count
        elif fallback in ("", " "):  # U+200B separates the words of Khmer, and tabs or newlines may be syntax
            is_kept = is_frequent and (is_verbatim or character in "\u200b\t\n")
        else:
            is_kept = is_verbatim or count >= max(0.1 * line_counts[fallback[0]], 3)
        if is_kept:
            alphabet.add(character)
    return "".join(sorted(alphabet))


def _add_word_fields(
    profile: TextProfile, sources: Sequence[str], targets: Sequence[str], task: Task
) -> TextProfile:
    word_counts = [len(source.split()) for source in sources]
    max_words: int | None = 1
    if task.level == "sequence" or task.source_kind == "symbols":
        max_words = None
    elif sum(count > 1 for count in word_counts) >= 0.02 * len(sources):
        max_words = sorted(word_counts)[int(0.998 * len(word_counts))]
    in_words = set(chain.from_iterable(source for source in sources if any(map(str.isalnum, source))))
    punctuation = (character for character in in_words if unicodedata.category(character)[0] in "PS")
    return replace(
        profile,
        max_words=max_words,
        word_punctuation="".join(sorted(punctuation)),
        protected_classes=(LETTERLESS,) if copies_letterless(sources, targets) else (),
    )


def _add_sentence_fields(
    profile: TextProfile, sources: Sequence[str], targets: Sequence[str], task: Task
) -> TextProfile:
    lengths = sorted(map(len, sources))
    # One outlier must not set the limit, and a model generalizes to slightly longer inputs.
    max_unit_length = max(round(1.25 * lengths[int(0.999 * (len(lengths) - 1))]), MIN_UNIT_LENGTH)
    statistics = count_words(sources, targets, profile.has_dotless_i)
    rare_words = [word for word in statistics if word.count == 1 and word.inner_forms]
    capitalizes_nouns = 2 * sum(not word.usual_form.islower() for word in rare_words) > len(rare_words)
    known_words = [word for word in statistics if word.count >= _MIN_WORD_COUNT][:MAX_WORDS]
    openers = (word for word in known_words if word.is_sentence_opener(len(sources)))
    profile = replace(
        profile,
        max_unit_length=max_unit_length,
        drops_cjk_spaces=not task.is_copy_task and _is_unspaced_cjk(sources),
        is_latin=_is_latin(sources),
        words=" ".join(word.usual_form for word in known_words),
        capitalizes_nouns=capitalizes_nouns,
        protected_classes=SPAN_CLASSES,
    )
    step = len(sources) // _MAX_SAMPLE_SIZE + 1
    sources, targets = sources[::step], targets[::step]
    classes = learn_protected_classes(profile, sources, targets, task)
    if "name" in classes:  # rare names stay unknown, so that they are masked and the run does not list them
        known_words = [word for word in known_words if not word.is_rare_name()]
    processor, sample = SentenceProcessor(profile), sources[:: len(sources) // 2000 + 1]
    multi_sentence_count = sum(bool(processor.find_sentence_starts(source)) for source in sample)
    splits_sentences = multi_sentence_count < 0.2 * len(sample)
    return replace(
        profile,
        words=" ".join(word.usual_form for word in known_words),
        protected_classes=classes,
        splits_sentences=splits_sentences,
        has_full_sentences=not task.is_copy_task
        and sum(map(_is_full_sentence, sample)) >= 0.85 * len(sample),
        sentence_openers=tuple(
            capitalize_first(word.usual_form, profile.has_dotless_i)
            for word in openers
            if splits_sentences and not task.is_copy_task
        ),
    )


def _is_unspaced_cjk(sources: Sequence[str]) -> bool:
    cjk_sources = [source for source in sources if is_cjk(source[:1])]
    spaced_count = sum(CJK_SPACES.search(source) is not None for source in cjk_sources)
    return 2 * len(cjk_sources) > len(sources) and spaced_count < 0.2 * len(cjk_sources)


def _is_latin(sources: Sequence[str]) -> bool:
    letters = list(filter(str.isalpha, "".join(sources[:: len(sources) // 1000 + 1])))
    return sum(map(str.isascii, letters)) >= 0.3 * len(letters)


def _is_full_sentence(source: str) -> bool:
    return source[:1].isupper() and strip_final_punctuation(source) != source
