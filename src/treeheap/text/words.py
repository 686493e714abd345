"""The processing of word-level text, and of sequences that are not natural text."""

import unicodedata
from difflib import SequenceMatcher
from itertools import groupby

from treeheap.text.case import (
    CaseStyle,
    Truecaser,
    capitalize_first,
    convert_to_lower,
    convert_to_upper,
    is_all_capitals,
)
from treeheap.text.features import join_features, split_features
from treeheap.text.glossary import Glossary
from treeheap.text.lexicon import Entry, Lexicon
from treeheap.text.normalization import Normalizer
from treeheap.text.profile import TextProfile
from treeheap.text.scripts import has_letter
from treeheap.text.spans import LETTERLESS
from treeheap.text.units import Line, TextWarning, Unit, format_characters

_MAX_ALIGNED_LENGTH = 200  # aligning two strings takes quadratic time


class WordProcessor:
    """Splits lines into the entries that a word-level model was trained on, and looks them up."""

    def __init__(self, profile: TextProfile) -> None:
        self._profile = profile
        self._normalizer = Normalizer(profile)
        self._truecaser = Truecaser(profile, self._normalizer.replace_unseen)
        tags = profile.feature_tags or ()
        self._tags = {tag.casefold(): tag for tag in tags} | {tag: tag for tag in tags}

    def split_line(self, text: str, glossary: Glossary | None, lexicon: Lexicon | None) -> Line:
        """Split the non-blank line `text` into units; see `TextPipeline.split_line`."""
        profile = self._profile
        text, tags = self._split_source(text)
        warnings = []
        if unknown_tags := [tag for tag in tags if tag not in self._tags]:
            listed = ", ".join(f"{tag!r:.40}" for tag in unknown_tags[:5])
            warnings.append(TextWarning("unknown_tags", f"training never saw the tags {listed}; ignored"))
        if profile.has_features and not tags:
            message = "no tags; this run reads the text, a tab, and tags such as "
            warnings.append(
                TextWarning("missing_features", message + ";".join(profile.feature_tags or ())[:30])
            )
        if not text:
            return Line((), ("",), tuple(warnings))
        whole = self._build_unit(text, tags, glossary, lexicon)
        if whole.origin in ("lexicon", "glossary") or profile.max_words is None or profile.has_features:
            units, separators = [whole], ["", ""]
        else:
            words, separators = self._split_words(text, profile.max_words)
            if words == [text] or not words:
                units, separators = [whole], ["", ""]
            else:
                units = [self._build_unit(word, [], glossary, lexicon) for word in words]
        unknown = {
            character
            for unit in units
            if unit.origin in ("network", "unknown")
            for character in self._normalizer.find_unknown(unit.source)
        }
        is_skipped = any(unit.origin == "unknown" for unit in units)
        if profile.is_copy_task and len(units) > 1:  # running text must not lose a word
            units = [_build_copy(unit.source) if unit.origin == "unknown" else unit for unit in units]
            consequence = "words with them were copied" if is_skipped else "they were ignored"
        else:
            consequence = "words with them have no output" if is_skipped else "they were ignored"
        if unknown and profile.is_word_level:
            message = f"training never saw the characters {format_characters(unknown)}; {consequence}"
            warnings.append(TextWarning("unknown_characters", message))
        return Line(tuple(units), tuple(separators), tuple(warnings))

    def restore_unit(self, unit: Unit, output: str) -> str:
        """Return the final text for the model's `output`; see `TextPipeline.restore_unit`."""
        profile = self._profile
        if profile.is_copy_task and profile.has_features and unit.style != "upper":
            output = _restore_characters(unit.source, split_features(unit.text)[0], output)
        return self._restore_case(output, unit.style)

    def prepare_pair(self, source: str, target: str) -> tuple[str, str]:
        """Return a training pair. The target loses any case that `restore_unit` would put back."""
        text, tags = self._split_source(source)
        converted, style = self._convert_word(text)
        if style == "upper" and self._profile.restores_case and is_all_capitals(target):
            target = convert_to_lower(target, self._profile.target_has_dotless_i)
        elif style == "title" and self._profile.restores_case:
            target = convert_to_lower(target[:1], self._profile.target_has_dotless_i) + target[1:]
        return join_features(converted, [tag for tag in tags if tag in self._tags]), target

    def get_lexicon_key(self, source: str) -> str:
        """Return `source` with canonical spacing and Unicode form, and with its case and letters intact."""
        text, tags = self._split_source(source)
        return join_features(" ".join(text.split()), tags)

    def _split_source(self, source: str) -> tuple[str, list[str]]:
        source = self._normalizer.clean_text(source)
        if not self._profile.has_features:
            return source.strip(), []
        text, tags = split_features(source.rstrip())
        return text, [self._tags.get(tag) or self._tags.get(tag.casefold(), tag) for tag in tags]

    def _split_words(self, text: str, max_words: int) -> tuple[list[str], list[str]]:
        """Split at punctuation that no training word has, and at spaces if there are over `max_words`."""
        if text.isalpha():
            return [text], ["", ""]
        keeps_spaces = len(text.split()) <= max_words
        is_in_word = {
            character: keeps_spaces if character.isspace() else self._is_word_character(character)
            for character in set(text)
        }
        words, separators = [], [""]
        for is_word, characters in groupby(text, is_in_word.__getitem__):
            part = "".join(characters)
            if is_word and (word := part.strip()):
                before, _, after = part.partition(word)
                separators[-1] += before
                words.append(word)
                separators.append(after)
            else:
                separators[-1] += part
        if words and not self._profile.is_copy_task:
            separators = ["", *[" "] * (len(words) - 1), ""]
        return words, separators

    def _is_word_character(self, character: str) -> bool:
        if unicodedata.category(character)[0] not in "PS":
            return True
        return self._normalizer.replace_unseen(character) in self._profile.word_punctuation

    def _convert_word(self, text: str) -> tuple[str, CaseStyle]:
        profile = self._profile
        converted = self._truecaser.convert_to_corpus_case(text)
        style: CaseStyle = "plain"
        if profile.is_word_level and profile.case != "upper":
            if is_all_capitals(text) and not profile.keeps_capitals:
                converted, style = convert_to_lower(text, profile.has_dotless_i), "upper"
            elif profile.is_copy_task and text[:1].isupper() and converted[:1].islower():
                style = "title"
        return self._normalizer.replace_unseen(converted), style

    def _restore_case(self, output: str, style: CaseStyle) -> str:
        if style == "plain" or not self._profile.restores_case:
            return output
        convert = convert_to_upper if style == "upper" else capitalize_first
        return convert(output, self._profile.target_has_dotless_i)

    def _build_unit(
        self, source: str, tags: list[str], glossary: Glossary | None, lexicon: Lexicon | None
    ) -> Unit:
        profile = self._profile
        text, style = self._convert_word(source)
        unknown = self._normalizer.find_unknown(text) if profile.is_word_level else set()
        known_text = "".join(character for character in text if character not in unknown) if unknown else text
        model_input = join_features(known_text.strip(), [tag for tag in tags if tag in self._tags])
        if glossary and (term := glossary.get_target(source)):
            return Unit(model_input, source, entries=(Entry(term, 1),), origin="glossary")
        if lexicon is not None and (entries := self._find_entries(lexicon, source, text, tags, style)):
            return Unit(model_input, source, entries=entries, origin="lexicon")
        copies_letterless = profile.is_copy_task and LETTERLESS in profile.protected_classes
        if profile.is_word_level and copies_letterless and not (tags or has_letter(source)):
            return _build_copy(source)
        if profile.is_word_level and 2 * len(known_text.strip()) <= len(text):
            return Unit("", source, entries=(Entry("", 0),), origin="unknown")
        return Unit(model_input, source, style=style)

    def _find_entries(
        self, lexicon: Lexicon, source: str, text: str, tags: list[str], style: CaseStyle
    ) -> tuple[Entry, ...]:
        """Look up `source` as it is written, and then its converted `text`."""
        written = " ".join(source.split())
        if entries := lexicon.get_entries(join_features(written, tags)):
            return entries
        keys = [text]
        if not self._profile.is_copy_task:  # the target does not copy the case, so the lookup ignores it
            lower = convert_to_lower(text, self._profile.has_dotless_i)
            keys += [lower, capitalize_first(lower, self._profile.has_dotless_i)]
        for key in dict.fromkeys(keys):
            if key == written:
                continue
            if entries := lexicon.get_entries(join_features(key, tags)):
                return tuple(Entry(self._restore_case(entry.text, style), entry.count) for entry in entries)
        return ()


def _build_copy(source: str) -> Unit:
    return Unit("", source, entries=(Entry(source, 1),), origin="copy")


def _restore_characters(source: str, text: str, output: str) -> str:
    """Where `output` copies from `text`, copy from `source` instead, which has the unseen characters."""
    if source == text or max(len(source), len(output)) > _MAX_ALIGNED_LENGTH:
        return output
    output_indices = {
        text_start + offset: output_start + offset
        for text_start, output_start, length in SequenceMatcher(None, text, output).get_matching_blocks()
        for offset in range(length)
    }
    characters = list(output)
    for operation, start, end, source_start, source_end in SequenceMatcher(None, text, source).get_opcodes():
        original = source[source_start:source_end]
        if operation == "replace" and all(index in output_indices for index in range(start, end)):
            for index in range(start, end):
                characters[output_indices[index]] = original if index == start else ""
        elif operation == "insert" and start - 1 in output_indices:
            characters[output_indices[start - 1]] += original
        elif operation == "insert" and start in output_indices:
            characters[output_indices[start]] = original + characters[output_indices[start]]
    return "".join(characters)
