"""Splits text into token strings, and learns the subword model that does so."""

import base64
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import sentencepiece

from treeheap.text.features import split_features
from treeheap.text.symbols import SYMBOLS

_SPACE_MARKER = "▁"  # SentencePiece's symbol for a space
_LITERAL_SPACE_MARKER = re.compile(f"({_SPACE_MARKER})")
_SYMBOL_OR_SPACE_MARKER = re.compile(f"([{SYMBOLS}{_SPACE_MARKER}])")
_OPTION_NAMES = ("decomposes", "has_features", "has_placeholders")
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class PreTokenizer:
    """Splits one side's text into token strings, whose concatenation is the text.

    Attributes:
        kind: "subword", "chars", "symbols", or "file" for the user's SentencePiece model.
        model: The serialized SentencePiece model; empty for "chars" and "symbols".
        decomposes: Text is converted to NFD before it is split, and to NFC when it is decoded.
        has_features: Text is `text<TAB>tags`. Each tag becomes one token, `<tag>`, before those of the text.
        has_placeholders: Each character of `symbols.SYMBOLS` is a token of its own.
    """

    def __init__(
        self,
        kind: str,
        model: bytes = b"",
        decomposes: bool = False,
        has_features: bool = False,
        has_placeholders: bool = False,
    ) -> None:
        self.kind, self.model = kind, model
        self.decomposes, self.has_features, self.has_placeholders = decomposes, has_features, has_placeholders
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model) if model else None

    def split_text(self, text: str) -> Sequence[str]:
        """Return the tokens of `text`. For all kinds but `chars`, the first word gets a leading space."""
        if self.decomposes:
            text = unicodedata.normalize("NFD", text)
        if self.has_features:
            text, tags = split_features(text)
            return [*(f"<{tag}>" for tag in tags), *self._split_plain_text(text)]
        return self._split_plain_text(text)

    def _split_plain_text(self, text: str) -> Sequence[str]:
        if self.kind == "chars" or not text:
            return text
        if self._processor is None:
            return [" " + symbol for symbol in text.split(" ")]
        if self.kind == "subword" and not (self.has_placeholders and text[0] in SYMBOLS):
            text = " " + text
        tokens: list[str] = []
        pattern = _SYMBOL_OR_SPACE_MARKER if self.has_placeholders else _LITERAL_SPACE_MARKER
        for index, part in enumerate(pattern.split(text)):
            if index % 2:
                tokens.append(part)
            else:
                tokens += [
                    token.replace(_SPACE_MARKER, " ") for token in self._processor.encode(part, out_type=str)
                ]
        return tokens

    def to_json(self) -> dict[str, str | bool]:
        """Return the stored form. An option appears only if it is set."""
        options = [name for name in _OPTION_NAMES if getattr(self, name)]
        return {
            "kind": self.kind,
            "model": base64.b64encode(self.model).decode(),
            **dict.fromkeys(options, True),
        }

    @classmethod
    def from_json(cls, stored: dict[str, str | bool]) -> PreTokenizer:
        """Invert `to_json`."""
        options = (name in stored for name in _OPTION_NAMES)
        return cls(str(stored["kind"]), base64.b64decode(str(stored["model"])), *options)

    def get_model_tokens(self) -> list[str]:
        """Return the vocabulary of the SentencePiece model without its special tokens; [] without a model."""
        processor = self._processor
        if processor is None:
            return []
        return [
            processor.id_to_piece(index).replace(_SPACE_MARKER, " ")
            for index in range(len(processor))
            if not (processor.is_control(index) or processor.is_unknown(index))
        ]

    def is_byte_token(self, token: str) -> bool:
        """Return whether `token` is a byte-fallback token, such as `<0x41>`, of the user's model."""
        return self.kind == "file" and bool(_BYTE_TOKEN.fullmatch(token))


def learn_subword_model(texts: Sequence[str], size: int | None) -> bytes:
    """Return a serialized BPE model of at most `size` tokens; if None, the size follows from `texts`."""
    character_counts = Counter("".join(texts))
    if size is None:
        size = min(len(character_counts) + round(3 * math.sqrt(character_counts.total())) + 8, 32_000)
    # Characters that do not fit in `size` fall back to bytes. SentencePiece skips lines that contain U+2585.
    rare_characters = [
        character for character, _ in character_counts.most_common()[max(size * 3 // 4 - 2, 1) :]
    ]
    blanking_table = dict.fromkeys(map(ord, [*rare_characters, "\u2585", "\0", _SPACE_MARKER, *SYMBOLS]), " ")
    lines = (" " + text[start : start + 1000] for text in texts for start in range(0, len(text), 1000))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=chain((line.translate(blanking_table) for line in lines), [" ."]),
        model_writer=model,
        model_type="bpe",
        vocab_size=size + 1,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()
