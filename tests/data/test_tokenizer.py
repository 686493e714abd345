import io

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st

from treeheap import TreeheapError
from treeheap.data.tokenizer import FIRST_TOKEN, Tokenizer, learn_tokenizer
from treeheap.text.symbols import SYMBOLS

SOURCES = [
    f"The {subject} {verb} today."
    for subject in ("cat", "dog", "baker")
    for verb in ("sleeps", "sings", "runs")
]
TARGETS = [
    f"{subject}今天{verb}，对吗？" for subject in ("猫", "狗", "师傅") for verb in ("睡觉", "唱歌", "跑步")
]


@pytest.fixture(scope="module", params=["subword", "chars", "symbols", "chars,subword"])
def tokenizer(request):
    return Tokenizer.from_bytes(learn_tokenizer(SOURCES, TARGETS, request.param).to_bytes())


@given(st.text() | st.text(" ▁\t\n\r\0▅<>sunk/0x41，２²🚲\u200c\ufeff猫The"))
@example("<unk> <s> <0x41> ▁ \ufffd")
def test_decode_inverts_encode_for_any_text(tokenizer, text):
    assert tokenizer.decode(tokenizer.encode(text)) == text
    target_ids = tokenizer.target.encode(text)
    assert tokenizer.target.decode(target_ids) == text
    assert all(1 < token_id < tokenizer.target_size for token_id in target_ids)


@pytest.mark.parametrize("size", [270, 300, 5000])
def test_vocab_size_is_an_upper_bound_even_below_the_alphabet_size(size):
    alphabet = ["".join(chr(0x4E00 + 20 * row + column) for column in range(20)) for row in range(30)]
    tokenizer = learn_tokenizer(SOURCES, alphabet, "subword", size)
    assert tokenizer.vocab_size <= size
    assert [tokenizer.target.decode(tokenizer.target.encode(text)) for text in alphabet] == alphabet


def test_auto_selects_a_kind_for_each_side(pairs):
    tokenizer = learn_tokenizer(*zip(*pairs, strict=True))
    assert tokenizer.source.get_tokens(tokenizer.encode("abc")) == ["a", "b", "c"]
    assert tokenizer.target.get_tokens(tokenizer.target.encode("A B")) == [" A", " B"]
    prose = learn_tokenizer(SOURCES, TARGETS)
    assert prose.source.get_tokens(prose.encode("The cat")) == [" The", " cat"]


def test_learn_tokenizer_accepts_one_very_long_line():
    tokenizer = learn_tokenizer(["word " * 5000], ["Wort " * 5000], "subword")
    assert len(tokenizer.encode("word word")) == 2


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_learn_tokenizer_uses_a_custom_sentencepiece_model(tmp_path, byte_fallback):
    model = io.BytesIO()
    options = {"vocab_size": 400, "hard_vocab_limit": False, "byte_fallback": byte_fallback, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(SOURCES), model_writer=model, **options)
    (tmp_path / "my 模型.model").write_bytes(model.getvalue())
    tokenizer = learn_tokenizer(SOURCES, TARGETS, f"{tmp_path / 'my 模型.model'},chars")
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    assert len(tokenizer.encode(SOURCES[0])) == len(processor.encode(SOURCES[0]))
    assert tokenizer.decode(tokenizer.encode("The 🚲 runs")) == "The 🚲 runs"


def test_learn_tokenizer_names_an_invalid_kind_or_file(tmp_path):
    with pytest.raises(TreeheapError, match="did you mean 'chars'"):
        learn_tokenizer(SOURCES, TARGETS, "char")
    (tmp_path / "words.vocab").write_text("the\t0\n")
    with pytest.raises(TreeheapError, match=r"words\.vocab is not a SentencePiece model"):
        learn_tokenizer(SOURCES, TARGETS, str(tmp_path / "words.vocab"))


@pytest.fixture(scope="module", params=["subword", "chars"])
def placeholder_tokenizer(request):
    return Tokenizer.from_bytes(
        learn_tokenizer(SOURCES, TARGETS, request.param, placeholders=True).to_bytes()
    )


@given(st.text(f" ▁The猫{SYMBOLS}"))
def test_each_placeholder_is_one_scorable_token(placeholder_tokenizer, text):
    ids = placeholder_tokenizer.target.encode(text)
    assert placeholder_tokenizer.target.decode(ids) == text
    placeholder_ids = placeholder_tokenizer.placeholder_ids
    expected = [placeholder_ids[SYMBOLS.index(character)] for character in text if character in SYMBOLS]
    assert [token_id for token_id in ids if token_id in placeholder_ids] == expected
    assert placeholder_ids.stop <= placeholder_tokenizer.target_size


def test_each_tag_is_one_source_token_before_the_text():
    learned = learn_tokenizer(["talo\tN;AT+ALL", "ota\tV"], ["talolle", "otti"], has_features=True)
    tokenizer = Tokenizer.from_bytes(learned.to_bytes())
    ids = tokenizer.encode("ota\tN;AT+ALL")
    assert tokenizer.source.get_tokens(ids) == ["<N>", "<AT+ALL>", "o", "t", "a"]
    assert ids[2:] == tokenizer.target.encode("ota")
    assert min(ids[:2]) >= tokenizer.target_size


def test_decomposed_sides_share_tokens_and_spell_unseen_syllables():
    words = [chr(0xAC00 + 5 * index) + "하" for index in range(600)]
    tokenizer = Tokenizer.from_bytes(learn_tokenizer(words, [word + "다" for word in words]).to_bytes())
    ids = tokenizer.encode("각")
    assert len(ids) == 3
    assert min(ids) >= FIRST_TOKEN
    assert tokenizer.target.encode("각") == ids
    assert tokenizer.target.decode(ids) == "각"
