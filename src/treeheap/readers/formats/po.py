"""gettext PO catalogs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treeheap.errors import InputError
from treeheap.readers.formats.bilingual import select_direction
from treeheap.readers.inputs import InputFile
from treeheap.readers.languages import parse_declared_language
from treeheap.readers.reporting import LineCounter, format_excerpt
from treeheap.readers.spec import ColumnSpec, SelectedRow, TableMetadata
from treeheap.readers.text import decode_bytes, read_bytes, split_lines

if TYPE_CHECKING:
    from translate.storage.pypo import pounit

MAX_CATALOG_SIZE = 1 << 28  # bytes
MAX_PLURAL_FORMS = 10
_OCTAL_ESCAPES = re.compile(r"\\\\|((?:\\[0-3]?[0-7]{1,2})+)")
_DECLARED_CHARSET = re.compile(
    rb'^[ \t]*+(?:msgstr ++)?"Content-Type:[^\n"]*charset=(?!CHARSET)([\w-]+)', re.MULTILINE
)


@dataclass(frozen=True)
class Entry:
    """One message of a catalog."""

    unit: pounit
    line_range: range  # 0-based indices of its lines, with its comments and the blank lines after it
    line_number: int  # of its `msgid`

    @property
    def sources(self) -> list[str]:
        """The `msgid`, and the `msgid_plural` if there is one."""
        return [str(text) for text in getattr(self.unit.source, "strings", [self.unit.source])]

    @property
    def targets(self) -> list[str]:
        """The `msgstr`, or one for each plural form."""
        return [str(text) for text in getattr(self.unit.target, "strings", [self.unit.target])]


@dataclass(frozen=True)
class PluralRule:
    """The `Plural-Forms` header."""

    form_count: int
    select_form: Callable[[int], int]


def read_po(
    file: InputFile, spec: ColumnSpec, encoding: str | None, metadata: TableMetadata
) -> Iterator[SelectedRow]:
    """Yield the pair of each message, and two for a plural one. Fuzzy and obsolete entries are skipped.

    Raises:
        InputError: The catalog has a syntax error, or exceeds `MAX_CATALOG_SIZE`.
    """
    content = read_bytes(file, MAX_CATALOG_SIZE)
    text = decode_bytes(content, encoding or find_declared_charset(content), spec.name)
    header: dict[str, str] = {}
    direction = plural_rule = None
    fuzzy_entries = LineCounter("skipped {} marked as fuzzy", "message")
    for entry in parse_entries(list(split_lines([text], spec.name)), spec.name):
        if entry.unit.isheader():
            header = parse_header(entry)
            plural_rule = parse_plural_rule(header.get("Plural-Forms", ""))
            continue
        if entry.unit.isfuzzy():
            fuzzy_entries.add_line(entry.line_number)
            continue
        if direction is None:
            source_language = parse_declared_language(header.get("X-Source-Language"))
            direction = select_direction(
                (source_language, parse_declared_language(header.get("Language"))), spec, metadata
            )
        for pair in _align_forms(entry, plural_rule):
            yield entry.line_number, (pair[direction[0]], pair[direction[1]])
    fuzzy_entries.log_warning(spec.name)


def find_declared_charset(content: bytes) -> str | None:
    """Return the charset in the `Content-Type` header of a catalog."""
    match = _DECLARED_CHARSET.search(content[: 1 << 16])
    return match[1].decode() if match and match[1].upper() != b"ASCII" else None


def parse_entries(lines: list[str], name: str) -> Iterator[Entry]:
    """Yield the header and the messages in `lines`, which have no line endings. Obsolete entries are omitted.

    Raises:
        InputError: The catalog `name` has a syntax error.
    """
    from translate.storage import poparser, pypo

    parser_lines = [
        _decode_octal_escapes(line.strip(), line_number, name) + "\n"
        for line_number, line in enumerate(lines, 1)
    ]
    state = poparser.PoParseState(parser_lines, pypo.pounit, "utf-8")
    while not state.eof:
        start = state.lineno - 1
        try:
            unit = poparser.parse_unit(state)
        except ValueError, IndexError:
            unit = None
        if unit is None or (unit.msgid and not unit.msgstr):
            line = format_excerpt(lines[state.lineno - 1])
            raise InputError(
                f"{name}, line {state.lineno}: invalid PO syntax at {line}; check it with msgfmt"
            )
        if unit.msgid and not unit.isobsolete():
            line_range = range(start, len(lines) if state.eof else state.lineno - 1)
            msgid_index = next(index for index in line_range if lines[index].lstrip().startswith("msgid"))
            yield Entry(unit, line_range, msgid_index + 1)


def _decode_octal_escapes(line: str, line_number: int, name: str) -> str:
    """Decode the octal escapes in `line`. The parser would drop their backslashes and keep their digits."""
    if "\\" not in line or line.startswith("#"):
        return line
    from translate.storage.pypo import escapeforpo

    def decode_match(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return str(escapeforpo(bytes(int(digits, 8) for digits in match[1].split("\\")[1:]).decode()))

    try:
        return _OCTAL_ESCAPES.sub(decode_match, line)
    except UnicodeDecodeError:
        raise InputError(
            f"{name}, line {line_number}: an octal escape is not valid UTF-8; "
            "convert the catalog with msgconv --to-code=UTF-8"
        ) from None


def parse_header(entry: Entry) -> dict[str, str]:
    """Return the fields of the header entry."""
    fields = (line.partition(":") for line in entry.targets[0].split("\n"))
    return {key.strip(): value.strip() for key, separator, value in fields if separator}


def parse_plural_rule(plural_forms: str) -> PluralRule | None:
    """Parse `nplurals=2; plural=n != 1;`. Return None if it is invalid, as in a template."""
    import gettext

    match = re.search(r"nplurals\s*=\s*([0-9]{1,2})\s*;\s*plural\s*=([^;]+)", plural_forms)
    if not match or not 1 <= int(match[1]) <= MAX_PLURAL_FORMS:
        return None
    try:
        # `c2py` accepts only integer arithmetic on `n`.
        forms = list(map(gettext.c2py(match[2].strip()), range(200)))
    except ValueError, ArithmeticError, SyntaxError:
        return None
    return PluralRule(int(match[1]), forms.__getitem__)


def _align_forms(entry: Entry, plural_rule: PluralRule | None) -> list[tuple[str, str]]:
    """Pair the `msgid` with the form for n = 1, and the `msgid_plural` with the form for n = 5."""
    targets = entry.targets
    forms = (plural_rule.select_form(1), plural_rule.select_form(5)) if plural_rule else (0, len(targets) - 1)
    if len(entry.sources) == 1:
        return [(entry.sources[0], targets[0])]
    return [
        (source, targets[form] if 0 <= form < len(targets) else "")
        for source, form in zip(entry.sources, forms, strict=True)
    ]
