"""Pronunciation lexicons in the layouts of CMUdict, Kaldi and the Montreal Forced Aligner."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from treeheap.readers.compression import strip_compression_suffix
from treeheap.readers.reporting import LineCounter
from treeheap.readers.spec import ColumnSpec, Row, SelectedRow
from treeheap.readers.text import PADDING

MAX_PROBABILITY_COLUMNS = 4  # the pronunciation probability and three silence parameters
VARIANT_WINDOW = 100  # rows within which `route(2)` must follow `route` in a table that is not a lexicon
_LEXICON_SUFFIXES = (".dict", ".dic", ".lex")
_LEXICON_NAME = re.compile(r"cmudict.*|lexicon(p(_silprob)?)?\.txt")
_COMMENT_LINE = re.compile(r";;;|#+( [^\t]*)?$")
_TRAILING_COMMENT = re.compile(r"([A-Z0-9 ]+) #.*")  # only after ARPAbet: elsewhere `#` may be a phone
_VARIANT = re.compile(r"(\S+)\([0-9]{1,2}\)")
_SPACED_PHONES = re.compile(r"(?:[A-Za-z\xe0-\u03ff\u1d00-\u1dff]{1,4}+[0-9]?(?: |$)){2,}+")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def is_lexicon(sample: list[str], spec: ColumnSpec) -> bool:
    """Return whether the file's name, or a CMUdict comment on its first line, marks it as a lexicon."""
    entries = [line.split("\t") for line in sample if line.strip() and not _COMMENT_LINE.match(line)]
    tabbed_entries = [fields for fields in entries if len(fields) > 1]
    if not spec.is_corpus or (tabbed_entries and (spec.columns or spec.features)):
        return False
    path = strip_compression_suffix(spec.name.lower())
    if path.suffix in (".csv", ".tsv") or _has_text_columns(entries):
        return False
    if path.name.endswith("lexicon.txt") and 2 * len(tabbed_entries) < len(entries):
        return True
    has_lexicon_name = path.suffix in _LEXICON_SUFFIXES or _LEXICON_NAME.fullmatch(path.name)
    return bool(has_lexicon_name or re.match(r";;; +[^;]*$", sample[0]))


def _has_text_columns(entries: list[list[str]]) -> bool:
    """Return whether the entries form a table such as word, phones and gloss, which must not be joined."""
    widths = {len(fields) for fields in entries}
    if len(entries) < 2 or len(widths) > 1 or min(widths) < 3:
        return False
    return any(fields[2] and not _NUMBER.fullmatch(fields[1]) for fields in entries)


def split_rows(lines: Iterable[str], first_line_number: int, sample: list[str], name: str) -> Iterator[Row]:
    """Yield the word and the phones of each entry, without variant numbers, probabilities and comments.

    `sample` has the first lines of the file `name`, which show whether every entry has a probability.
    """
    has_probabilities = _has_probabilities(sample, name)
    comments = LineCounter("skipped {}", "comment line")
    for line_number, line in enumerate(lines, first_line_number):
        line = line.strip(PADDING)
        if _COMMENT_LINE.match(line):
            comments.add_line(line_number)
        elif not line:
            yield line_number, []
        else:
            yield line_number, _split_entry(line, has_probabilities)
    comments.log_warning(name)


def _has_probabilities(sample: list[str], name: str) -> bool:
    entries = [line.split() for line in sample if not _COMMENT_LINE.match(line)]
    values = [fields[1] for fields in entries if len(fields) > 1]
    has_evidence = "lexiconp" in strip_compression_suffix(name).name or any("." in value for value in values)
    return has_evidence and all(map(_NUMBER.fullmatch, values))


def _split_entry(line: str, has_probability: bool) -> list[str]:
    word, *fields = [field for field in re.split("\t" if "\t" in line else " ", line) if field.strip(PADDING)]
    if "\t" in line and fields:  # Kaldi puts spaces between the probabilities and the phones
        fields[-1:] = [fields[-1]] if len(fields) > 1 else fields[-1].split(" ")
    has_columns = line.count("\t") > 1
    if len(fields) > 1 and fields[0] in ("[]", f"[{word}]"):  # HTK's output symbol
        del fields[0]
    for index in range(MAX_PROBABILITY_COLUMNS):
        # X-SAMPA has digits for phones, so an integer is a probability only where the layout has one.
        allows_integer = has_columns or (has_probability and index == 0)
        if (
            len(fields) < 2
            or not _NUMBER.fullmatch(fields[0])
            or (fields[0].isdigit() and not allows_integer)
        ):
            break
        del fields[0]
    word, phones = word.strip(PADDING), " ".join(fields).strip(PADDING)
    if match := _VARIANT.fullmatch(word):
        word = match[1]
    if match := _TRAILING_COMMENT.fullmatch(phones):
        phones = match[1].rstrip()
    return [word, phones]


def strip_variant_numbers(rows: Iterable[SelectedRow], name: str) -> Iterator[SelectedRow]:
    """Read `route(2)` as `route` in any table, if its target is a phone sequence.

    Unless spaces separate the phones, the entry must also follow one for `route`.
    """
    recent_words: deque[str] = deque(maxlen=VARIANT_WINDOW)
    variants = LineCounter("removed the variant number from {}", "word")
    for line_number, cells in rows:
        word = cells[0]
        match = _VARIANT.fullmatch(word) if word.endswith(")") else None
        if (
            match
            and _is_phone_sequence(cells[1])
            and (match[1] in recent_words or _SPACED_PHONES.fullmatch(cells[1]))
        ):
            word = match[1]
            cells = (word, *cells[1:])
            variants.add_line(line_number)
        recent_words.append(word)
        yield line_number, cells
    variants.log_warning(name)


def _is_phone_sequence(text: str) -> bool:
    contains_word = " " in text and re.search(r"(?<!\S)[A-Za-z][a-z]{2,}(?!\S)", text)
    return not contains_word and not re.search(r"\([0-9]+\)", text)
