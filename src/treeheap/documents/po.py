"""gettext PO catalogs and templates. Only untranslated entries and an incomplete header are rewritten."""

import re
from collections.abc import Sequence
from itertools import islice

from treeheap.documents.po_messages import find_message_segments, is_translatable, list_placeholders
from treeheap.documents.segments import LINE_ENDING, SegmentTranslator, detect_newline, replace_segments
from treeheap.errors import InputError
from treeheap.readers.formats.po import Entry, PluralRule, parse_entries, parse_header, parse_plural_rule

DEFAULT_PLURAL_FORMS = "nplurals=2; plural=(n != 1);"
_DEFAULT_HEADER = {
    "MIME-Version": "1.0",
    "Content-Type": "text/plain; charset=UTF-8",
    "Content-Transfer-Encoding": "8bit",
}


def translate_po(text: str, translate_all: SegmentTranslator, name: str, target_language: str | None) -> str:
    """Return the catalog with its untranslated entries translated and marked as fuzzy.

    Raises:
        InputError: The catalog has a syntax error, or its header names another language.
    """
    lines = LINE_ENDING.split(text)
    entries = list(parse_entries(lines, name))
    header_entry = next((entry for entry in entries if entry.unit.isheader()), None)
    header = parse_header(header_entry) if header_entry else {}
    has_plurals = any(entry.unit.hasplural() for entry in entries)
    header_updates = _find_header_updates(header, target_language, has_plurals, name)
    plural_rule = parse_plural_rule((header | header_updates).get("Plural-Forms", ""))
    pending = [
        entry
        for entry in entries
        if entry.sources[0] and not any(entry.targets) and all(map(is_translatable, entry.sources))
    ]

    replacements: dict[range, list[str]] = {}
    for entry, translations in zip(pending, _translate_entries(pending, translate_all), strict=True):
        if translations:
            targets = _expand_plural_forms(entry, translations, plural_rule)
            replacements[entry.line_range] = _mark_fuzzy(_replace_targets(lines, entry, targets))
    if header_entry and header_updates:
        header_text = _update_header(header_entry.targets[0], header_updates)
        replacements[header_entry.line_range] = _replace_targets(lines, header_entry, [header_text])
    elif not header_entry and replacements:
        header_text = _update_header("", _DEFAULT_HEADER | header_updates)
        replacements[range(0)] = ['msgid ""', *_format_string("msgstr", header_text), ""]

    output_lines: list[str] = []
    position = 0
    for line_range in sorted(replacements, key=lambda line_range: (line_range.start, line_range.stop)):
        output_lines += lines[position : line_range.start] + replacements[line_range]
        position = line_range.stop
    return detect_newline(text).join(output_lines + lines[position:])


def _find_header_updates(
    header: dict[str, str], target_language: str | None, has_plurals: bool, name: str
) -> dict[str, str]:
    """Return the fields that a template leaves open, and the charset if it is not UTF-8."""
    from translate.lang.data import get_language

    updates = {}
    language = header.get("Language") or (target_language or "").replace("-", "_")
    if target_language and _get_primary_subtag(language) != _get_primary_subtag(target_language):
        raise InputError(
            f"{name} is a catalog for the language {language!r}, but the target language is "
            f"{target_language!r}; translate its template, or change its Language header"
        )
    if language and not header.get("Language"):
        updates["Language"] = language
    if not re.search(r"(?i)charset=utf-8", header.get("Content-Type", "")):
        updates["Content-Type"] = _DEFAULT_HEADER["Content-Type"]
    if (has_plurals or "Plural-Forms" in header) and not parse_plural_rule(header.get("Plural-Forms", "")):
        primary_subtag = _get_primary_subtag(language)
        known = get_language(language) or get_language("zh_CN" if primary_subtag == "zh" else primary_subtag)
        updates["Plural-Forms"] = (
            f"nplurals={known[1]}; plural={known[2]};" if known else DEFAULT_PLURAL_FORMS
        )
    return updates


def _get_primary_subtag(language: str) -> str:
    subtag = re.split("[^a-z]", language.lower())[0]
    return {"no": "nb", "iw": "he", "tl": "fil"}.get(subtag, subtag)


def _update_header(header_text: str, updates: dict[str, str]) -> str:
    remaining = dict(updates)
    lines = header_text.removesuffix("\n").split("\n") if header_text else []
    for index, line in enumerate(lines):
        if (key := line.partition(":")[0].strip()) in remaining:
            lines[index] = f"{key}: {remaining.pop(key)}"
    lines += [f"{key}: {value}" for key, value in remaining.items()]
    return "".join(f"{line}\n" for line in lines)


def _translate_entries(entries: Sequence[Entry], translate_all: SegmentTranslator) -> list[list[str] | None]:
    """Return the translations of each entry's sources, or None if one of them failed."""
    segments_by_entry = []
    for entry in entries:
        flags = re.findall(r"[\w+-]+", "".join(entry.unit.typecomments))
        segments_by_entry.append(
            [list(find_message_segments(source, flags, entry.line_number)) for source in entry.sources]
        )
    results = iter(
        translate_all([segment for groups in segments_by_entry for group in groups for segment in group])
    )
    translations: list[list[str] | None] = []
    for entry, groups in zip(entries, segments_by_entry, strict=True):
        entry_results = [list(islice(results, len(group))) for group in groups]
        if any(None in group_results for group_results in entry_results):
            translations.append(None)
        else:
            translations.append(
                list(map(replace_segments, entry.sources, groups, entry_results, strict=True))
            )
    return translations


def _expand_plural_forms(entry: Entry, translations: list[str], rule: PluralRule | None) -> list[str]:
    """Use the singular for the form of n = 1, and the plural for every other form."""
    if len(translations) == 1 or rule is None:
        return translations
    singular, plural = translations
    targets = [plural] * rule.form_count
    singular_form = rule.select_form(1)
    # In Russian the form of 1 is also that of 21, so it needs the plural's placeholders.
    is_shared = any(rule.select_form(count) == singular_form for count in range(2, 200))
    has_same_placeholders = list_placeholders(entry.sources[0]) == list_placeholders(entry.sources[1])
    if 0 <= singular_form < rule.form_count > 1 and (has_same_placeholders or not is_shared):
        targets[singular_form] = singular
    return targets


def _replace_targets(lines: list[str], entry: Entry, targets: list[str]) -> list[str]:
    """Return the lines of `entry` with new `msgstr` lines."""
    entry_lines = lines[entry.line_range.start : entry.line_range.stop]
    start = next(index for index, line in enumerate(entry_lines) if line.lstrip().startswith("msgstr"))
    end = max(index for index, line in enumerate(entry_lines) if line.strip()) + 1
    new_lines = []
    for form, target in enumerate(targets):
        new_lines += _format_string(f"msgstr[{form}]" if entry.unit.hasplural() else "msgstr", target)
    return entry_lines[:start] + new_lines + entry_lines[end:]


def _format_string(keyword: str, text: str) -> list[str]:
    from translate.storage.pypo import quoteforpo

    first_line, *other_lines = quoteforpo(text)
    return [f"{keyword} {first_line}", *other_lines]


def _mark_fuzzy(entry_lines: list[str]) -> list[str]:
    for index, line in enumerate(entry_lines):
        line = line.strip()
        if line.startswith("#,"):
            flags_line = line if re.search(r"\bfuzzy\b", line) else f"#, fuzzy,{line[2:]}"
            return [*entry_lines[:index], flags_line, *entry_lines[index + 1 :]]
        if line.startswith(("#|", "msg")):
            break
    return [*entry_lines[:index], "#, fuzzy", *entry_lines[index:]]
