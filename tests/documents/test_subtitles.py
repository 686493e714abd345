import pytest

from treeheap.errors import InputError

TIMING = "00:00:01,000 --> 00:00:02,000"
WEBVTT = """WEBVTT - title
Kind: captions

STYLE
::cue {{ color: red }}

NOTE a comment
on two lines

intro
00:01.000 --> 00:02.000 line:0 align:start
<v Ann Lee>{} &amp; <c.loud>{}</c> <00:01.500>{}
<v Bob>{}
"""


def test_srt_translates_a_wrapped_sentence_whole_and_wraps_it_again(translate, sources):
    text = f"1\r\n{TIMING}\r\n{{\\an8}}<i>a dog runs\r\nto the park</i>\r\n\r\n2\r\n{TIMING}\r\n42\r\n"
    assert translate(text, "srt") == text.replace("a dog runs", "A DOG RUNS").replace(
        "to the park", "TO THE PARK"
    )
    assert sources == ["a dog runs to the park"]


def test_srt_keeps_speakers_apart(translate, sources):
    assert translate(f"1\n{TIMING}\n- who?\n<i>-me</i>\n", "srt") == f"1\n{TIMING}\n- WHO?\n<i>-ME</i>\n"
    assert sources == ["who?", "me"]


def test_srt_tolerates_missing_and_stray_blank_lines(translate):
    text = f"1\n{TIMING}\na\n2\n{TIMING}\n\nb\n\n\nc"
    assert translate(text, "srt") == text.upper()


def test_webvtt_keeps_everything_but_cue_text(translate):
    assert translate(WEBVTT.format(*"abcd"), "vtt") == WEBVTT.format(*"ABCD")


@pytest.mark.parametrize(
    ("document_format", "expected"), [("srt", "‹b>x → y & z"), ("vtt", "&lt;b&gt;x --&gt; y &amp; z")]
)
def test_subtitles_escape_the_translation(document_format, expected, translate):
    assert (
        translate(f"{TIMING}\na\n", document_format, lambda _: "<b>x -->\n\ny & z")
        == f"{TIMING}\n{expected}\n"
    )


def test_subtitles_without_timings_are_rejected(translate):
    with pytest.raises(InputError, match="no timing line"):
        translate("plain text\n", "srt")


def format_srt(*texts, interval_seconds=1):
    cue = "{0}\n00:00:{1:02},000 --> 00:00:{1:02},900\n{2}\n\n"
    return "".join(cue.format(index + 1, index * interval_seconds, text) for index, text in enumerate(texts))


@pytest.mark.parametrize(
    ("texts", "translation", "expected"),
    [
        (
            ["<i>He has seen</i>", "<i>the dog.</i>"],
            "Er hat den Hund gesehen.",
            ["<i>Er hat den Hund</i>", "<i>gesehen.</i>"],
        ),
        (
            ["If it rains,", "I stay at home."],
            "Wenn es heute regnet, bleibe ich.",
            ["Wenn es heute regnet,", "bleibe ich."],
        ),
        (["If it rains,", "I stay at home."], "如果下雨，我就待在家里。", ["如果下雨，", "我就待在家里。"]),
        (["Come on", "over here."], "Komm!", ["Komm!", "Komm!"]),
    ],
)
def test_sentence_across_cues_is_translated_whole_and_divided(
    texts, translation, expected, translate, sources
):
    assert translate(format_srt(*texts), "srt", lambda _: translation) == format_srt(*expected)
    assert len(sources) == 1
    assert translate(format_srt(*texts), "srt", str) == format_srt(*texts)
    assert translate(format_srt(*texts), "srt", lambda _: "") == format_srt(*texts)


@pytest.mark.parametrize(
    ("texts", "interval_seconds"),
    [
        (["He has seen", "the dog."], 5),
        (["He has seen", "- the dog."], 1),
        (["he has seen", "the dog"], 1),
        (["PARIS", "The dog runs."], 1),
        (["He left.", "the dog too."], 1),
        (["a", "b", "c", "d", "e."], 1),
    ],
)
def test_cues_stay_separate_unless_they_form_one_sentence(texts, interval_seconds, translate, sources):
    translate(format_srt(*texts, interval_seconds=interval_seconds), "srt")
    assert len(sources) == len(texts)


@pytest.mark.parametrize(
    ("text", "expected_sources"),
    [
        ("ANN: Hello\nBOB: Hi", ["ANN: Hello", "BOB: Hi"]),
        ("[door slams]\nWho is it?", ["[door slams]", "Who is it?"]),
        ('<font color="red">A dog</font>\n<font color="red">runs.</font>', ["A dog runs."]),
        ("a<00:00:00.200><c> dog</c><00:00:00.400><c> runs</c>", ["a dog runs"]),
        ("I <3 it >_>", ["I <3 it >_>"]),
    ],
)
def test_cue_is_split_by_speaker_and_not_by_styling(text, expected_sources, translate, sources):
    assert translate(format_srt(text), "srt", str) == format_srt(text)
    assert sources == expected_sources


@pytest.mark.parametrize(
    "timing",
    [
        "00:00:03,000 —> 00:00:04,000",
        "00:00:03,000 → 00:00:04,000",
        "00:00:03,000 --&gt; 00:00:04,000",
        "00: 00: 03, 000 -> 00: 00: 04, 000",
        "00：00：03，000-> 00：00：04，000",
    ],
)
def test_srt_accepts_timing_with_replaced_punctuation(timing, translate, sources):
    template = f"1\n{TIMING}\n{{}}\n\n2\n{timing}\n{{}}\n"
    assert translate(template.format("he runs", "home."), "srt") == template.format("HE RUNS", "HOME.")
    assert sources == ["he runs home."]


@pytest.mark.parametrize("timing", ["00:00:03,000 - 00:00:04,000", f"2 {TIMING}", f"-{TIMING}"])
@pytest.mark.parametrize("document_format", ["srt", "vtt"])
def test_subtitles_reject_malformed_timing(timing, document_format, translate):
    with pytest.raises(InputError, match="line 4: malformed timing"):
        translate(f"{TIMING}\na\n\n{timing}\nb\n", document_format)


def test_srt_keeps_cr_cr_lf_line_endings(translate):
    text = f"1\r\r\n{TIMING}\r\r\na dog\r\r\nruns.\r\r\n"
    assert translate(text, "srt") == text.upper()
