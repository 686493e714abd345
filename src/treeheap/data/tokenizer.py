"""Lossless conversion between text and token ids.

Both sides share one vocabulary, and so one embedding. Its order is: padding, end of sentence, the 256
bytes, the placeholders if any, the tokens that occur in targets, then those that occur only in sources. A
model scores only the first `target_size` ids. Text without a token falls back to characters, then to bytes.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import sentencepiece

from treeheap.data.pre_tokenizer import PreTokenizer, learn_subword_model
from treeheap.errors import TreeheapError, format_unknown_name
from treeheap.text.features import split_features
from treeheap.text.symbols import SYMBOL_NAMES, SYMBOLS

if TYPE_CHECKING:
    from treeheap.text.tasks import Task

PAD, EOS, FIRST_BYTE, FIRST_TOKEN = 0, 1, 2, 258
KINDS = ("auto", "subword", "chars", "symbols")
MIN_PLACEHOLDER_VOCAB_SIZE = 400  # a smaller `vocab_size` leaves no room for placeholders


class TextCodec:
    """Encodes and decodes one side, using only the ids below `size`."""

    def __init__(self, pre_tokenizer: PreTokenizer, tokens: Sequence[str], size: int) -> None:
        self.pre_tokenizer = pre_tokenizer
        self._token_ids = {
            token: index for index, token in enumerate(tokens[: size - FIRST_TOKEN], FIRST_TOKEN)
        }
        self._token_bytes = [b"", b"", *(bytes([byte]) for byte in range(256)), *map(str.encode, tokens)]

    def encode(self, text: str) -> list[int]:
        """Return the ids of `text`, without EOS."""
        tokens = self.pre_tokenizer.split_text(text)
        try:
            return [self._token_ids[token] for token in tokens]
        except KeyError:
            return [token_id for token in tokens for token_id in self._encode_fallback(token)]

    def _encode_fallback(self, token: str) -> list[int]:
        if token in self._token_ids:
            return [self._token_ids[token]]
        if self.pre_tokenizer.is_byte_token(token):
            return [FIRST_BYTE + int(token[3:5], 16)]
        if len(token) > 1:
            return [token_id for character in token for token_id in self._encode_fallback(character)]
        return [FIRST_BYTE + byte for byte in token.encode()]

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text of `ids`. Bytes that are not valid UTF-8 become U+FFFD."""
        text = b"".join([self._token_bytes[token_id] for token_id in ids]).decode(errors="replace")
        if self.pre_tokenizer.decomposes:
            text = unicodedata.normalize("NFC", text)
        return text if self.pre_tokenizer.kind == "chars" else text.removeprefix(" ")

    def get_tokens(self, ids: Iterable[int]) -> list[str]:
        """Return a display string for each of `ids`, such as `</s>`, `<term1>`, or an escape for a byte."""
        tokens = (
            "</s>" if token_id == EOS else self._token_bytes[token_id].decode(errors="backslashreplace")
            for token_id in ids
        )
        return [SYMBOL_NAMES.get(token, token) for token in tokens]


class Tokenizer:
    """A codec for each side, over one vocabulary. `encode` and `decode` are those of `source`.

    Attributes:
        tokens: The text of each id from FIRST_TOKEN on.
        placeholder_ids: The ids of `symbols.SYMBOLS`; empty if the vocabulary has no placeholders.
    """

    def __init__(
        self, source: PreTokenizer, target: PreTokenizer, tokens: Sequence[str], target_size: int
    ) -> None:
        self.tokens = list(tokens)
        self.placeholder_ids = range(
            FIRST_TOKEN, FIRST_TOKEN + (len(SYMBOLS) if source.has_placeholders else 0)
        )
        self.vocab_size, self.target_size = FIRST_TOKEN + len(tokens), target_size
        self.source = TextCodec(source, tokens, self.vocab_size)
        self.target = TextCodec(target, tokens, target_size)
        self.encode, self.decode = self.source.encode, self.source.decode

    def to_bytes(self) -> bytes:
        """Return the content of a run's tokenizer file."""
        source, target = self.source.pre_tokenizer.to_json(), self.target.pre_tokenizer.to_json()
        splitters = [source] if source == target else [source, target]
        stored = {"splitters": splitters, "pieces": self.tokens, "target_size": self.target_size}
        return json.dumps(stored, ensure_ascii=False).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Tokenizer:
        """Invert `to_bytes`."""
        stored = json.loads(data)
        sides = [PreTokenizer.from_json(side) for side in stored["splitters"]]
        return cls(sides[0], sides[-1], stored["pieces"], stored["target_size"])


def parse_kinds(kinds: str) -> tuple[str, str]:
    """Split `KIND` or `SOURCE_KIND,TARGET_KIND`. Raise TreeheapError if there are more than two."""
    names = [kinds] if Path(kinds).is_file() else [name.strip() for name in kinds.split(",")]
    if len(names) > 2:
        raise TreeheapError(f"`tokenizer` is {kinds!r}; give one kind, or SOURCE,TARGET")
    return names[0], names[-1]


def learn_tokenizer(
    sources: Sequence[str],
    targets: Sequence[str],
    kinds: str = "auto",
    vocab_size: int | None = None,
    *,
    task: Task | None = None,
    has_features: bool = False,
    placeholders: bool = False,
) -> Tokenizer:
    """Learn a tokenizer from a sample of the corpus.

    Args:
        sources: The sample's sources.
        targets: The sample's targets.
        kinds: `KIND` or `SOURCE_KIND,TARGET_KIND`; each is one of KINDS or the path of a SentencePiece model.
        vocab_size: An upper bound on the number of ids, or None to derive it from the sample's size.
        task: Resolves `auto` and decides on decomposition; detected from the sample if None.
        has_features: Sources are `text<TAB>tags`.
        placeholders: Reserve placeholder tokens, if `supports_placeholders`.

    Returns:
        The tokenizer.

    Raises:
        TreeheapError: `kinds` names an unknown kind, more than two, or a file that is not a model.
    """
    from treeheap.text.tasks import detect_task  # translating does not need it

    source_texts = [split_features(source)[0] for source in sources] if has_features else sources
    task = task or detect_task(source_texts, targets, has_features)
    source_name, target_name = resolve_kinds(kinds, task)
    if source_name == target_name:
        source_kind, source_model = _load_or_learn_model(source_name, [*source_texts, *targets], vocab_size)
        target_kind, target_model = source_kind, source_model
    else:
        source_kind, source_model = _load_or_learn_model(source_name, source_texts, vocab_size)
        target_kind, target_model = _load_or_learn_model(target_name, targets, vocab_size)
    placeholders = placeholders and supports_placeholders(source_kind, target_kind, vocab_size)
    decomposes_source = task.decomposes_source and source_kind == "chars"
    decomposes_target = task.decomposes_target and source_kind == target_kind == "chars"
    source = PreTokenizer(source_kind, source_model, decomposes_source, has_features, placeholders)
    target = PreTokenizer(target_kind, target_model, decomposes_target, False, placeholders)

    source_counts, target_counts = _count_tokens(source, sources), _count_tokens(target, targets)
    source_counts.update(dict.fromkeys(source.get_model_tokens(), 0))
    counts = Counter(target_counts)
    counts.update(source_counts)
    reserved = list(SYMBOLS) if placeholders else []
    tokens = [
        token
        for token, _ in counts.most_common()
        if not (source.is_byte_token(token) or target.is_byte_token(token) or token in reserved)
    ]
    tokens = tokens[: (vocab_size or 250_000) - FIRST_TOKEN - len(reserved)]
    tokens.sort(key=lambda token: token not in target_counts)
    target_size = FIRST_TOKEN + len(reserved) + sum(token in target_counts for token in tokens)
    return Tokenizer(source, target, reserved + tokens, target_size)


def resolve_kinds(kinds: str, task: Task) -> tuple[str, str]:
    """Return the source's and the target's part of `kinds`, with `auto` replaced by what suits `task`."""
    source_name, target_name = parse_kinds(kinds)
    return (
        task.source_kind if source_name == "auto" else source_name,
        task.target_kind if target_name == "auto" else target_name,
    )


def supports_placeholders(source_kind: str, target_kind: str, vocab_size: int | None) -> bool:
    """Return whether such a tokenizer can have placeholders. Other kinds would add spaces around them."""
    has_room = vocab_size is None or vocab_size >= MIN_PLACEHOLDER_VOCAB_SIZE
    return has_room and {source_kind, target_kind} <= {"subword", "chars"}


def _count_tokens(pre_tokenizer: PreTokenizer, texts: Sequence[str]) -> Counter[str]:
    counts = Counter(chain.from_iterable(map(pre_tokenizer.split_text, texts)))
    if pre_tokenizer.model:  # subwords need every single character as the fallback for unseen words
        counts.update(dict.fromkeys(sorted(set(" ".join(texts))), 0))
    return counts


def _load_or_learn_model(name: str, texts: Sequence[str], vocab_size: int | None) -> tuple[str, bytes]:
    """Return the kind and the SentencePiece model for `name`, which is a kind or a path."""
    if name in ("chars", "symbols"):
        return name, b""
    if name == "subword":
        return name, learn_subword_model(texts, None if vocab_size is None else vocab_size - FIRST_TOKEN)
    if not Path(name).is_file():
        raise TreeheapError(
            format_unknown_name("tokenizer", name, [*KINDS, "the path of a SentencePiece model"])
        )
    model = Path(name).read_bytes()
    try:
        sentencepiece.SentencePieceProcessor(model_proto=model or b"empty")  # it would accept b""
    except RuntimeError:
        raise TreeheapError(f"{name} is not a SentencePiece model; give its .model file") from None
    return "file", model
