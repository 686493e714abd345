import pytest

from treeheap.data.corpus import read_corpus
from treeheap.errors import InputError

PO_HEADER = 'msgid ""\nmsgstr ""\n"Language: {}\\n"\n"Content-Type: text/plain; charset={}\\n"\n"{}"\n\n'
XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file source-language="en" target-language="de-DE"><body><group>
<trans-unit id="1"><source>A <g id="1">red</g> dog</source><target>Ein <g id="1">roter</g> Hund</target>
<alt-trans><target>Other</target></alt-trans></trans-unit>
<trans-unit id="2"><source>Cat</source><target state="needs-translation">Cat</target></trans-unit>
<trans-unit id="3"><source>Bird</source><alt-trans><target>Other</target></alt-trans></trans-unit></group>
<group translate="no"><trans-unit id="4"><source>ID</source><target>ID</target></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de-DE"><file><unit>
<segment><source>A <pc id="1">red</pc> dog<ph id="2"/></source><target>Ein roter Hund</target></segment>
<ignorable><source> </source></ignorable>
<segment state="initial"><source>Cat</source><target>Cat</target></segment></unit></file></xliff>"""


def format_tmx(*units, source_language="en"):
    body = ""
    for unit in units:
        variants = [f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items()]
        body += f"<tu>{''.join(variants)}</tu>\n"
    return f'<tmx><header srclang="{source_language}"/><body>\n{body}</body></tmx>'


def test_tmx_takes_the_source_from_srclang(write_file):
    content = format_tmx({"en-US": "lone"}, {"DE": "Hund", "EN-us": "dog"}, {"en-US": "cat", "de": "Katze"})
    reader = read_corpus(write_file("a.tmx", content.encode("utf-16")))
    assert [(reader.line_number, pair) for pair in reader] == [(3, ("dog", "Hund")), (4, ("cat", "Katze"))]
    assert reader.languages == ("en-US", "de")


def test_tmx_drops_formatting_codes_and_keeps_placeholders(read_pairs):
    source = "<bpt>&lt;b></bpt>Hi<ept>&lt;/b></ept><ph>&lt;br/></ph><hi>dear</hi> <ph>%s</ph> &amp; co"
    assert read_pairs("a.tmx", format_tmx({"en": source, "de": "x"})) == [("Hi dear %s & co", "x")]


@pytest.mark.parametrize(
    "units",
    [
        [{"en": "dog", "de": "Hund", "fr-FR": "chien"}],
        [{"en": "cat", "de": "Katze"}, {"en": "dog", "fr-FR": "chien"}],
    ],
)
def test_tmx_with_three_languages_requires_columns(units, read_pairs):
    with pytest.raises(InputError, match=r"`columns`.*'fr-FR'"):
        read_pairs("a.tmx", format_tmx(*units))
    with pytest.raises(InputError, match="no column 'es'"):
        read_pairs("a.tmx", format_tmx(*units), columns="en,es")
    assert read_pairs("a.tmx", format_tmx(*units), columns="fr,en") == [("chien", "dog")]


def test_tmx_does_not_resolve_entities(read_pairs, write_file):
    uri = write_file("private.txt", "private").as_uri()
    content = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{uri}">]>' + format_tmx({"en": "&x;", "de": "x"})
    with pytest.raises(InputError, match="entity &x; is not resolved"):
        read_pairs("a.tmx", content)


def test_truncated_tmx_is_rejected(read_pairs):
    with pytest.raises(InputError, match="not well-formed XML"):
        read_pairs("a.tmx", format_tmx({"en": "dog", "de": "Hund"})[:-5])


@pytest.mark.parametrize("content", [XLIFF_1, XLIFF_2], ids=["1.2", "2.0"])
def test_xliff_yields_only_finished_units(content, write_file):
    path = write_file("a.xlf", content)
    reader = read_corpus(path)
    assert list(reader) == [("A red dog", "Ein roter Hund")]
    assert reader.languages == ("en", "de-DE")
    assert list(read_corpus(path, columns="de,en")) == [("Ein roter Hund", "A red dog")]


def test_xliff_with_two_language_pairs_is_rejected(read_pairs):
    with pytest.raises(InputError, match="languages change"):
        read_pairs("a.xliff", XLIFF_1.replace("</xliff>", '<file target-language="fr"/></xliff>'))


def test_po_yields_translated_messages_in_the_declared_charset(write_file):
    content = PO_HEADER.format("de", "ISO-8859-1", "") + (
        '#: a.c:1\nmsgctxt "menu"\nmsgid ""\n"Open "\n"\\"it\\""\nmsgstr "Öffnen"\n\n'
        '#, fuzzy\nmsgid "Close"\nmsgstr "Öffnen"\n\nmsgid "New"\nmsgstr ""\n\n'
        '#~ msgid "Old"\n#~ msgstr "Alt"\n'
    )
    reader = read_corpus(write_file("a.po", content.encode("latin-1")))
    assert [(reader.line_number, pair) for pair in reader] == [(9, ('Open "it"', "Öffnen"))]
    assert reader.languages == (None, "de")


@pytest.mark.parametrize(
    ("rule", "expected_forms"),
    [("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", "12"), ("nplurals=1; plural=0;", "00"), ("", "02")],
)
def test_po_aligns_plural_forms_by_the_plural_rule(rule, expected_forms, read_pairs):
    entry = 'msgid "file"\nmsgid_plural "files"\n' + "".join(
        f'msgstr[{form}] "{form}"\n' for form in range(3)
    )
    content = PO_HEADER.format("de", "UTF-8", f"Plural-Forms: {rule}") + entry
    assert read_pairs("a.po", content) == list(zip(["file", "files"], expected_forms, strict=True))


@pytest.mark.parametrize("line", ['msgstr "open', "garbage", 'msgid "c"'])
def test_po_syntax_error_names_the_line(line, read_pairs):
    with pytest.raises(InputError, match="line 2: invalid PO syntax"):
        read_pairs("a.po", f'msgid "a"\n{line}\n')


def format_xliff(unit):
    return f"<xliff><file><body><trans-unit>{unit}</trans-unit></body></file></xliff>"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('one.<x ctype="lb"/>Two<ph>&lt;tab/></ph>three', "one. Two three"),
        ("a <x/> b<x/>.", "a b."),
        ("水<x/>火", "水火"),
        ('Hi <x equiv-text="{{ name }}"/>', "Hi {{ name }}"),
        ('<mrk mtype="x-sdl-deleted">old</mrk><mrk mtype="x-sdl-added">new</mrk>', "new"),
    ],
)
def test_xliff_inline_elements_leave_the_current_text(source, expected, read_pairs):
    assert read_pairs("a.xlf", format_xliff(f"<source>{source}</source><target>x</target>")) == [
        (expected, "x")
    ]


def test_xliff_pairs_the_segments_of_a_partly_translated_unit(read_pairs):
    segments = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    unit = (
        f"<source>One. Two.</source><seg-source>{segments.format('One.', 'Two.')}</seg-source>"
        f"<target>{segments.format('', 'Zwei.')}</target>"
    )
    assert read_pairs("a.sdlxliff", format_xliff(unit)) == [("Two.", "Zwei.")]


def test_po_decodes_octal_escapes(read_pairs):
    assert read_pairs("a.po", 'msgid "a\\\\101"\nmsgstr "B\\303\\244r \\042"\n') == [("a\\101", 'Bär "')]


def test_po_reads_the_charset_on_the_msgstr_line(read_pairs):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    content = header + '#: src\\300\\a.c\nmsgid "for"\nmsgstr "für"\n'
    assert read_pairs("a.po", content.encode("latin-1")) == [("for", "für")]
