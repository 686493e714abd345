"""The parts of a text profile that follow from a tokenizer, and a whole profile for a run that has none."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

from treeheap.data.tokenizer import FIRST_TOKEN, Tokenizer
from treeheap.text.normalization import find_fallback
from treeheap.text.profile import LetterCase, Level, StandIn, TextProfile
from treeheap.text.scripts import CASED_WORD
from treeheap.text.spans import LETTERLESS, NAME_CLASSES, SPAN_CLASSES
from treeheap.text.tasks import is_phonetic

_MAX_WORD_CHARACTERS = 100  # a character-level run with a longer source was trained on sentences
_MAX_ENTRY_SUBWORDS = 32  # the same for subwords, if the target is phonetic
_MAX_STAND_INS = 10
_FREQUENT_TOKEN_COUNT = 150


def adapt_profile(profile: TextProfile, tokenizer: Tokenizer) -> TextProfile:
    """Return `profile` with the fields that depend on `tokenizer`."""
    has_placeholders = bool(tokenizer.placeholder_ids)
    needs_stand_ins = profile.level == "sentence" and not has_placeholders
    numbers, terms = _find_stand_ins(tokenizer) if needs_stand_ins else ((), ())
    return replace(
        profile,
        is_decomposed=tokenizer.source.pre_tokenizer.decomposes,
        has_placeholders=has_placeholders,
        number_stand_ins=numbers,
        term_stand_ins=terms,
    )


def derive_profile(tokenizer: Tokenizer, source_case: str, longest_source: int) -> TextProfile:
    """Estimate the profile of a format-1 run.

    The vocabulary lists the tokens that occur in targets, then those that occur only in sources, each by
    descending frequency. It does not say which of the former occur in sources too.

    Args:
        tokenizer: The run's tokenizer.
        source_case: From the run's corpus statistics.
        longest_source: Likewise, in tokens.

    Returns:
        The profile.
    """
    target_tokens, source_only_tokens = _split_vocabulary(tokenizer)
    source_kind, target_kind = tokenizer.source.pre_tokenizer.kind, tokenizer.target.pre_tokenizer.kind
    is_target_phonetic = target_kind == "symbols" or is_phonetic(target_tokens)
    is_short = longest_source <= (_MAX_WORD_CHARACTERS if source_kind == "chars" else _MAX_ENTRY_SUBWORDS)
    level: Level = "sentence"
    if source_kind == "symbols":
        level = "sequence"
    elif is_short and (source_kind == "chars" or is_target_phonetic):
        level = "word"
    alphabet = _derive_alphabet(tokenizer)
    if level == "word" and not any(map(str.isalpha, alphabet)):
        level = "sequence"
    are_both_chars = source_kind == target_kind == "chars"
    is_copy_task = (
        are_both_chars and not is_target_phonetic and 2 * len(source_only_tokens) < len(target_tokens)
    )
    profile = TextProfile(
        level=level,
        alphabet=alphabet,
        is_copy_task=is_copy_task,
        case=cast(LetterCase, source_case),
        restores_case=not is_target_phonetic and (level == "sentence" or is_copy_task),
        has_dotless_i=_has_dotless_i(source_only_tokens + target_tokens * is_copy_task),
        target_has_dotless_i=_has_dotless_i(target_tokens),
        has_all_words=False,
        protected_classes=(LETTERLESS,),
        max_words=1 if level == "word" and " " not in target_tokens + source_only_tokens else None,
        word_punctuation="".join(c for c in alphabet if unicodedata.category(c)[0] in "PS"),
    )
    if level == "sentence":
        profile = _add_sentence_fields(profile, tokenizer, longest_source, is_target_phonetic)
    return adapt_profile(profile, tokenizer)


def _split_vocabulary(tokenizer: Tokenizer) -> tuple[list[str], list[str]]:
    boundary = tokenizer.target_size - FIRST_TOKEN
    return tokenizer.tokens[:boundary], tokenizer.tokens[boundary:]


def _get_words(tokens: Sequence[str]) -> list[str]:
    return [token[1:] for token in tokens if token[0] == " " and CASED_WORD.fullmatch(token, 1)]


def _has_dotless_i(tokens: Sequence[str]) -> bool:
    text = "".join(tokens)
    return text.count("ı") > 0.1 * text.count("i")


def _derive_alphabet(tokenizer: Tokenizer) -> str:
    target_tokens, source_only_tokens = _split_vocabulary(tokenizer)
    if tokenizer.source.pre_tokenizer.kind == "chars":
        characters = {token for token in tokenizer.tokens if len(token) == 1}
    elif tokenizer.source.pre_tokenizer.model and tokenizer.target.pre_tokenizer.model:
        characters = set("".join(tokenizer.tokens))
        # A typographic variant may come from targets alone. Keep it only with evidence that sources have it.
        evidence = set("".join([*source_only_tokens, *(t for t in target_tokens if t.strip()[1:].isalpha())]))
        for character in sorted(characters - evidence):
            is_variant = not character.isascii() and unicodedata.category(character)[0] in "PZS"
            if is_variant and find_fallback(character, characters) is not None:
                characters.remove(character)
    elif tokenizer.source.pre_tokenizer.model:
        characters = set("".join(tokenizer.source.pre_tokenizer.get_model_tokens()))
    else:
        characters = set("".join(tokenizer.tokens))
    return "".join(sorted(characters))


def _add_sentence_fields(
    profile: TextProfile, tokenizer: Tokenizer, longest_source: int, is_target_phonetic: bool
) -> TextProfile:
    target_tokens, source_only_tokens = _split_vocabulary(tokenizer)
    source_words, target_words = _get_words(source_only_tokens), _get_words(target_tokens)
    all_words = set(source_words + target_words)
    words = [word for word in source_words + target_words if word.islower() or word.lower() not in all_words]
    capitalizes_nouns = 4 * sum(not word.islower() for word in source_words) > len(source_words)
    excluded = {"capitalized_phrase"}
    if capitalizes_nouns or profile.is_copy_task or _get_script(source_words) != _get_script(target_words):
        excluded.update(NAME_CLASSES)
    has_target_digits = not is_target_phonetic and any(map(str.isdigit, "".join(target_tokens)))
    if any(map(str.isdigit, profile.alphabet)) and not has_target_digits:  # targets spell numbers out
        excluded.update(("number", "formatted_number", "code"))
    frequent_tokens = source_only_tokens[:_FREQUENT_TOKEN_COUNT] or target_tokens[:_FREQUENT_TOKEN_COUNT]
    token_length = min(fmean(map(len, frequent_tokens)), 4)
    frequent_words = _get_words(source_only_tokens[:_FREQUENT_TOKEN_COUNT] + target_tokens[:10])
    openers = tuple(word for word in frequent_words if word.istitle() and word.lower() in frequent_words)
    return replace(
        profile,
        words=" ".join(words),
        capitalizes_nouns=capitalizes_nouns,
        protected_classes=tuple(name for name in SPAN_CLASSES if name not in excluded),
        has_full_sentences=bool(openers) and not profile.is_copy_task,
        sentence_openers=openers,
        max_unit_length=max(round(longest_source * token_length), 20),
    )


def _get_script(words: Sequence[str]) -> str:
    """Return the most frequent script among `words`, such as "LATIN"; "" if there are few words."""
    scripts = Counter(unicodedata.name(word[0], "").partition(" ")[0] for word in words)
    return scripts.most_common(1)[0][0] if len(words) >= 50 else ""


def _find_stand_ins(tokenizer: Tokenizer) -> tuple[tuple[StandIn, ...], tuple[StandIn, ...]]:
    """Select single target tokens that a model is likely to copy: digits, and shared nouns or names."""
    target_tokens, source_only_tokens = _split_vocabulary(tokenizer)
    digits = [digit for digit in "23456789" if len(tokenizer.target.encode(digit)) == 1]
    numbers = tuple(StandIn(digit, digit) for digit in digits)
    source_words, target_words = set(_get_words(source_only_tokens)), _get_words(target_tokens)
    lower_targets = {word for word in target_words if word.islower()}
    capitalized = [w for w in target_words if len(w) >= 3 and w.istitle() and w.lower() not in lower_targets]
    if 4 * len(capitalized) > len(target_words):  # these are nouns; a loanword is in sources in lower case
        ranks = {
            token[1:]: rank
            for rank, token in enumerate(tokenizer.source.pre_tokenizer.get_model_tokens(), 1)
            if token[0] == " "
        }
        terms = [
            StandIn(word.lower(), word)
            for word in capitalized
            if len(word) >= 4
            and word.lower() in source_words
            and 0.7 < ranks.get(word, 0) / ranks.get(word.lower(), 1) < 1.4  # about as frequent on both sides
        ]
    else:
        terms = [StandIn(word, word) for word in capitalized]
    return numbers[:4], tuple(terms[:_MAX_STAND_INS]) or numbers[4:]
