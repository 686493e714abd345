"""The processing of sentence-level text."""

from collections.abc import Iterator, Sequence
from functools import partial

import regex

from treeheap.text.case import (
    CaseStyle,
    Truecaser,
    capitalize_first,
    convert_to_lower,
    convert_to_upper,
    is_all_capitals,
)
from treeheap.text.glossary import Glossary
from treeheap.text.masking import MARK, MARKER_PATTERN, MARKERS, TERM, MaskedText, Span, SpanMatch
from treeheap.text.names import NameFinder
from treeheap.text.normalization import Normalizer
from treeheap.text.placeholders import assign_symbols, build_placeholders, insert_symbols
from treeheap.text.profile import TextProfile
from treeheap.text.restoration import restore_spans
from treeheap.text.scripts import CASED_WORD, UNSPACED, has_letter, is_cjk, is_spaced_alphanumeric
from treeheap.text.segmentation import (
    ELLIPSES,
    find_clause_starts,
    find_content_range,
    find_sentence_starts,
    find_unpaired_quote,
    merge_short_parts,
    strip_final_punctuation,
)
from treeheap.text.spans import LETTERLESS, find_markup, find_numbers
from treeheap.text.units import Line, TextWarning, Unit, format_characters

_WORD_OR_GRAPHEME = regex.compile(rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|[^\s{MARKERS}]\p{{M}}*", regex.V1)
_EMPTY = MaskedText("")
_MAX_FRAGMENT_WORDS = 3
_MAX_TRAINING_SPANS = 64
_TO_CJK = {",": "，", ";": "；", ":": "：", "": ""}
_FROM_CJK = {"，": ", ", "、": ", ", "；": "; ", "：": ": ", "": " "}


class SentenceProcessor:
    """Splits lines into sentences with their spans masked, and assembles the outputs."""

    def __init__(self, profile: TextProfile) -> None:
        self._profile = profile
        self._normalizer = Normalizer(profile, MARKERS)
        self._truecaser = Truecaser(profile, self._normalizer.replace_unseen)
        self._name_finder = NameFinder(profile, self._truecaser)

    def split_line(self, text: str, glossary: Glossary | None) -> Line:
        """Split the non-blank line `text` into units; see `TextPipeline.split_line`."""
        profile = self._profile
        line = self._mask_patterns(self._normalizer.clean_text(text).strip(), glossary)
        if self._is_copied(line):
            has_terms = any(span.span_class == "glossary" for span in line.spans)
            return Line((), (line.expand_target() if has_terms else text,))
        offsets = self.find_sentence_starts(line.text)
        if not profile.splits_sentences:
            offsets = merge_short_parts(offsets, len(line.text), profile.max_unit_length)
        units: list[Unit] = []
        separators: list[list[str]] = [[]]
        unknown_letters: set[str] = set()
        for sentence in line.split_at(offsets):
            sentence, style = self._mask_words(sentence)
            for span in sentence.spans:
                if span.span_class == "unknown":
                    unknown_letters.update(filter(str.isalpha, self._normalizer.find_unknown(span.source)))
            clauses = sentence.split_at(find_clause_starts(sentence.text, profile.max_unit_length))
            for index, clause in enumerate(clauses):
                is_continued = index < len(clauses) - 1
                start, end = find_content_range(clause, is_continued, keeps_ellipsis=profile.is_copy_task)
                prefix, content, suffix = _EMPTY, clause, _EMPTY
                if end - start < len(clause.text):
                    prefix, content, suffix = clause.split_at([start, end])
                if self._is_copied(content):
                    separators[-1].append(clause.expand_target())
                    continue
                separators[-1].append(prefix.expand_target())
                is_unfinished = is_continued or suffix.text.lstrip().startswith(ELLIPSES)
                units.append(self._build_unit(content, style, index > 0, is_unfinished))
                separators.append([suffix.expand_target()])
        warnings: tuple[TextWarning, ...] = ()
        if unknown_letters:
            message = (
                f"words with {format_characters(unknown_letters)}, which training never saw, were copied"
            )
            warnings = (TextWarning("unknown_characters", message),)
        elif not units and has_letter(line.text):
            message = "no word of it occurs in training, so it was copied as a name"
            warnings = (TextWarning("copied_line", message),)
        return Line(tuple(units), tuple(map("".join, separators)), warnings)

    def find_sentence_starts(self, text: str) -> list[int]:
        """Return the offset of each sentence of `text` but the first."""
        return find_sentence_starts(text, self._profile.language, self._profile.sentence_openers)

    def restore_unit(self, unit: Unit, output: str) -> str:
        """Return the final text for the model's `output`; see `TextPipeline.restore_unit`."""
        if unit.is_fragment:
            output = strip_final_punctuation(output) or output
        if unit.style == "upper" and self._profile.restores_case:
            convert_case = partial(convert_to_upper, has_dotless_i=self._profile.target_has_dotless_i)
            return restore_spans(output, unit.placeholders, convert_case)
        if unit.style == "title" and self._profile.restores_case:
            output = capitalize_first(output, self._profile.target_has_dotless_i)
        return restore_spans(output, unit.placeholders, str)

    def join_outputs(self, separators: Sequence[str], outputs: Sequence[str]) -> str:
        """Interleave `separators` and `outputs`, converting a separator if only one side is CJK."""
        parts = [separators[0]]
        for index, output in enumerate(outputs, 1):
            separator = separators[index]
            if index < len(outputs) and output and outputs[index] and not self._profile.is_copy_task:
                if is_cjk(output[-1]) and separator.endswith(" "):
                    separator = _TO_CJK.get(separator[:-1], separator)
                elif not is_cjk(output[-1]) and not is_cjk(outputs[index][0]):
                    separator = _FROM_CJK.get(separator, separator)
            parts += [output, separator]
        return "".join(parts)

    def prepare_source(self, source: str) -> str:
        """Return `source` normalized and in the case of the corpus, with no span masked."""
        source = self._normalizer.clean_text(source).strip()
        return self._convert_text(source, self._truecaser.detect_style(source))

    def mask_sentence(self, source: str) -> tuple[MaskedText, CaseStyle]:
        """Mask every protected span of `source`, taken as one sentence, and return its style too."""
        masked = self._mask_patterns(self._normalizer.clean_text(source).strip(), None)
        return self._mask_words(masked)

    def prepare_pair(self, source: str, target: str) -> tuple[str, str]:
        """Return a training pair in which the spans that `target` copies are placeholders on both sides."""
        masked, style = self.mask_sentence(source)
        if style == "upper" and is_all_capitals(target):
            style = "plain"  # the target cannot be truecased, so the source is not either
            if not masked.spans:
                text = self._truecaser.convert_to_corpus_case(masked.text)
                return self._normalizer.replace_unseen(text), target
        if not masked.spans:
            return self._convert_text(masked.text, style), target
        ranges = _locate_spans(masked.spans, target) if self._profile.has_placeholders else {}
        text = masked.replace_markers(
            span.marker if index in ranges else MARKER_PATTERN.sub("", span.source)
            for index, span in enumerate(masked.spans)
        )
        text = self._convert_text(text, style)
        if not ranges:
            return text, target
        symbols = dict(zip(ranges, assign_symbols([masked.spans[index] for index in ranges]), strict=True))
        target_order = sorted(ranges, key=ranges.__getitem__)
        matches = (SpanMatch(*ranges[index], masked.spans[index].marker, "") for index in target_order)
        masked_target = MaskedText(target).mask_matches(matches).text
        return (
            insert_symbols(text, list(symbols.values())),
            insert_symbols(masked_target, [symbols[index] for index in target_order]),
        )

    def _is_copied(self, masked: MaskedText) -> bool:
        # An unmasked digit belongs to a span class that the model rewrites.
        if has_letter(masked.text) or any(map(str.isdigit, masked.text)):
            return False
        return bool(masked.spans) or not masked.text.strip() or LETTERLESS in self._profile.protected_classes

    def _mask_patterns(self, text: str, glossary: Glossary | None) -> MaskedText:
        classes = self._profile.protected_classes
        masked = MaskedText(text).mask_matches(find_markup(text, classes))
        if glossary:
            masked = masked.mask_matches(glossary.find_terms(masked.text))
        return masked.mask_matches(find_numbers(masked.text, classes))

    def _mask_words(self, sentence: MaskedText) -> tuple[MaskedText, CaseStyle]:
        """Mask the names and unknown words of `sentence`, and return its style too."""
        sentence = MaskedText(self._normalizer.collapse_spaces(sentence.text), sentence.spans)
        style = self._truecaser.detect_style(sentence.text.lstrip())
        sentence = sentence.mask_matches(self._name_finder.find_names(sentence.text, style))
        return sentence.mask_matches(self._find_unknown_words(sentence.text)), style

    def _find_unknown_words(self, text: str) -> Iterator[SpanMatch]:
        """Yield each run of words, or of symbols, that have a character without a fallback."""
        unknown = self._normalizer.find_unknown(text)
        if not unknown:
            return
        run: SpanMatch | None = None
        for match in _WORD_OR_GRAPHEME.finditer(text):
            if unknown.isdisjoint(match[0]):
                continue
            marker = TERM if match[0][0].isalnum() else MARK
            if run and run.marker == marker and text[run.end : match.start()] in ("", " "):
                run = run._replace(end=match.end())
                continue
            if run:
                yield run
            run = SpanMatch(match.start(), match.end(), marker, "unknown")
        if run:
            yield run

    def _convert_text(self, text: str, style: CaseStyle) -> str:
        return self._normalizer.replace_unseen(self._truecaser.convert_sentence(text, style))

    def _build_unit(
        self, content: MaskedText, style: CaseStyle, is_continuation: bool, is_continued: bool
    ) -> Unit:
        if (offset := find_unpaired_quote(content.text)) is not None:  # the model would close it too early
            content = content.mask_matches([SpanMatch(offset, offset + 1, MARK, "quote")])
        is_punctuated = strip_final_punctuation(content.text) != content.text
        is_long = content.text.count(" ") >= _MAX_FRAGMENT_WORDS
        is_short = not is_long and is_spaced_alphanumeric(content.text[-1])
        is_fragment = (is_continued or is_short) and not is_punctuated
        text = self._truecaser.convert_sentence(content.text, style)
        output_style: CaseStyle = "upper" if style == "upper" else "plain"
        if self._profile.has_full_sentences and self._profile.case == "mixed" and not is_continuation:
            if is_punctuated or (is_long and not is_continued):
                text = capitalize_first(text, self._profile.has_dotless_i)
            elif is_short and (lowered := self._lower_first_word(text)) != text:
                text, output_style = lowered, "upper" if style == "upper" else "title"
        converted = MaskedText(self._normalizer.replace_unseen(text), content.spans)
        text, placeholders = build_placeholders(converted, self._profile)
        return Unit(text, content.expand_source(), placeholders, output_style, is_fragment)

    def _lower_first_word(self, fragment: str) -> str:
        """Convert the first word of `fragment` to lower case if the corpus has it so inside a sentence."""
        match = CASED_WORD.match(fragment)
        if not match or not self._truecaser.is_usually_lower(match[0]):
            return fragment
        if match[0] in self._profile.sentence_openers and match.end() < len(fragment):
            return fragment
        return convert_to_lower(match[0], self._profile.has_dotless_i) + fragment[match.end() :]


def find_span(span: Span, target: str) -> int:
    """Return the first offset where `target` has `span`, other than inside a word or number; or -1."""
    text, start = span.source, 0
    while (offset := target.find(text, start)) >= 0:
        end = offset + len(text)
        before, after = target[max(offset - 1, 0) : offset], target[end : end + 1]
        extends_left = is_spaced_alphanumeric(text[0]) and is_spaced_alphanumeric(before)
        if text[-1].isdigit():
            extends_right = after.isdigit()
        else:
            extends_right = is_spaced_alphanumeric(text[-1]) and is_spaced_alphanumeric(after)
        if not (extends_left or extends_right):
            return offset
        start = offset + 1
    return -1


def _locate_spans(spans: Sequence[Span], target: str) -> dict[int, tuple[int, int]]:
    """Map the index of each span that `target` copies to its range there, in source order."""
    if MARKER_PATTERN.search(target) or len(spans) > _MAX_TRAINING_SPANS:
        return {}
    ranges: dict[int, tuple[int, int]] = {}
    for index in sorted(range(len(spans)), key=lambda index: -len(spans[index].source)):
        start = find_span(spans[index], target)
        if start >= 0:
            end = start + len(spans[index].source)
            ranges[index] = (start, end)
            target = target[:start] + MARK * (end - start) + target[end:]
    return dict(sorted(ranges.items()))
