import json
import shutil
import subprocess

import pytest

from treeheap.errors import InputError
from treeheap.readers.formats.po import parse_entries, parse_header

HEADER = """msgid ""
msgstr ""
"Language: de\\n"
"Content-Type: text/plain; charset=UTF-8\\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\\n"

"""
EXISTING = """# note
msgid   "Open"
msgstr ""
  "Öff"
  "nen"

#, fuzzy
msgid "Close"
msgstr "Zu"

#~ msgid "Old"
#~ msgstr ""
"""
TEMPLATE = """#, fuzzy
msgid ""
msgstr ""
"Language: \\n"
"Content-Type: text/plain; charset=CHARSET\\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"

#, c-format
msgid "one file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "\\n%s has %5.1f%% of %lu\\n"
msgstr ""

#, python-brace-format
msgid "Hello {name}"
msgstr ""
"""


def format_entry(message, flags=""):
    return f'{HEADER}#, {flags or "no-wrap"}\nmsgid {json.dumps(message)}\nmsgstr ""\n'


def parse_catalog(text):
    return list(parse_entries(text.split("\n"), "a.po"))


def test_po_fills_only_untranslated_entries_and_marks_them_fuzzy(translate):
    entries = (
        '#: a.c:1\n{}msgctxt "menu"\nmsgid "New"\nmsgstr "{}"\n\n#, {}c-format\nmsgid "a %s"\nmsgstr "{}"\n\n'
    )
    source = HEADER + entries.format("", "", "", "") + EXISTING
    expected = HEADER + entries.format("#, fuzzy\n", "NEW", "fuzzy, ", "A %s") + EXISTING
    assert translate(source, "po") == expected
    assert translate(source.replace("\n", "\r\n"), "po") == expected.replace("\n", "\r\n")
    assert translate(expected, "po") == expected


@pytest.mark.parametrize(
    ("message", "expected", "expected_sources"),
    [
        ("\n a %(n)d {x} $y %1 \n", "\n A %(n)d {x} $y %1 \n", ["a <x1/> <x2/> <x3/> <x4/>"]),
        ("a dog\nruns far.\nGo", "A DOG\nRUNS FAR.\nGO", ["a dog runs far.", "Go"]),
        ("  -v, --verbose   say more", "  -v, --verbose   SAY MORE", ["say more"]),
        ('a <a href="b">c</a> &amp; "d"', 'A <a href="b">C</a> &amp; "D"', ['a <g1>c</g1> & "d"']),
        ("Save &as", "S&AVE AS", ["Save as"]),
        ("{n, plural, one {a} other {b}}", "", []),
    ],
)
def test_po_keeps_the_syntax_of_a_message(message, expected, expected_sources, translate, sources):
    assert parse_catalog(translate(format_entry(message), "po"))[1].targets == [expected]
    assert sources == expected_sources
    assert parse_catalog(translate(format_entry(message), "po", str))[1].targets == [expected and message]


@pytest.mark.parametrize(
    ("message", "expected"), [("a %s b %d", "A %s B %d"), ("a %1$s b %2$d", "%2$d x %1$s")]
)
def test_po_reorders_only_numbered_placeholders(message, expected, translate):
    result = translate(
        format_entry(message), "po", lambda text: "<x2/> x <x1/>" if "<" in text else text.upper()
    )
    assert parse_catalog(result)[1].targets == [expected]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", ["ONE FILE", "%d FILES"]),
        ("zh", ["%d FILES"]),
        ("ru", ["%d FILES"] * 3),
        (None, ["ONE FILE", "%d FILES"]),
    ],
)
def test_po_template_gets_the_plural_forms_of_the_target_language(language, expected, translate):
    header, plural, *_ = parse_catalog(translate(TEMPLATE, "po", target_language=language))
    assert plural.targets == expected
    assert parse_header(header)["Language"] == (language or "")
    assert parse_header(header)["Content-Type"].endswith("UTF-8")


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize("text", [TEMPLATE, TEMPLATE.split("\n\n", 1)[1]], ids=["template", "no-header"])
@pytest.mark.parametrize("suffix", ["", ' é 5% {x} "\\ %s'])
def test_msgfmt_accepts_the_output_including_fuzzy_entries(text, suffix, translate):
    result = translate("\ufeff" + text, "po", lambda source: source + suffix, target_language="pl")
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
    process = subprocess.run(command, input=result.encode(), capture_output=True)
    assert process.returncode == 0, process.stderr


def test_po_entry_stays_untranslated_if_the_model_returns_nothing(translate):
    assert translate(format_entry("a"), "po", lambda _: "") == format_entry("a")


def test_po_for_another_language_is_rejected(translate):
    with pytest.raises(InputError, match="language 'de', but the target language is 'fr'"):
        translate(format_entry("a"), "po", target_language="fr")


@pytest.mark.parametrize(
    ("flag", "message", "expected"),
    [
        ("c-format", "% d items", "% d ITEMS"),
        ("", "Open user_name", "OPEN USER_NAME"),
        ("", "see :ref:`intro` or ``code``", "SEE :ref:`intro` OR ``code``"),
        ("", "see [this](page.md) now", "SEE [THIS](page.md) NOW"),
        ("", "translator-credits", ""),
    ],
)
def test_po_keeps_syntax_that_is_not_prose(flag, message, expected, translate):
    flags_line = f"#, {flag}\n" if flag else ""
    assert translate(f'{flags_line}msgid "{message}"\nmsgstr ""\n', "po").endswith(f'msgstr "{expected}"\n')


def test_po_keeps_terminal_codes_from_the_model(translate, sources):
    translate('msgid "\\033[1merror\\033[0m"\nmsgstr ""\n', "po")
    assert sources == ["error"]


def test_po_keeps_cr_cr_lf_line_endings(translate):
    text = 'msgid "a"\nmsgstr ""\n'
    assert translate(text.replace("\n", "\r\r\n"), "po") == translate(text, "po").replace("\n", "\r\r\n")
