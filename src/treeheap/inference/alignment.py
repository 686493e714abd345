"""Stops: the heap nodes where READ's walks ended for each output token. Word alignments follow from them.

Nodes are in the order of `treeheap.heap.addresses`: the leaves, then the branches.
"""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from treeheap.data.batching import encode_source_text, split_batches
from treeheap.data.tokenizer import EOS, TextCodec
from treeheap.errors import ConfigError
from treeheap.inference.offsets import TokenLocator, format_tokens
from treeheap.inference.read_mass import compute_leaf_mass, iterate_model_mass
from treeheap.inference.results import LineResult, UnitResult
from treeheap.inference.translator import Translator
from treeheap.models.registry import Capabilities
from treeheap.text.scripts import is_unspaced

if TYPE_CHECKING:
    from treeheap.models.base import Model, ReadOptions, Tensors

type Address = tuple[int, int]  # height and index

MAX_BATCH_TOKENS = 2048
SENTENCE_PUNCTUATION = ".,;:!?"


class Stop(TypedDict):
    """Where one output token was read, averaged over layers and heads."""

    piece: str  # the output token
    stop: Address  # the node with the most mass
    mass: float  # the mass of that node
    source: int  # the index of the source token with the most mass


class LineTrace(TypedDict):
    """The stops and the word alignment of one line."""

    source: list[str]  # the source tokens of all units; each unit ends with EOS
    stops: list[Stop]  # an address refers to the heap of the unit that contains the stop's source token
    alignment: str  # source-target pairs of word indices, such as "0-0 2-1"


class WordTrace(TypedDict):
    """Where one output word was read."""

    text: str  # with its leading whitespace
    mass: list[float]  # at each node; the mean over the word's tokens, the layers and the heads


class SentenceTrace(TypedDict):
    """Where each word of one unit's output was read."""

    source: list[str]  # one token per leaf
    words: list[WordTrace]


def require_walk(capabilities: Capabilities) -> None:
    """Raise `ConfigError` unless the model reads its heap with a walk."""
    if not capabilities.has_walk:
        raise ConfigError("stops and alignments need a treeheap model with the recursive read")


def get_node_address(node: int, width: int) -> Address:
    """Return the address of the node with index `node` in a heap of `width` leaves."""
    if node < width:
        return 0, node
    right_leaf = node - width + 1  # the first leaf of the branch's right child
    height = (right_leaf & -right_leaf).bit_length()  # one more than its count of trailing zero bits
    return height, right_leaf >> height


def get_leaf_range(address: Address, width: int) -> range:
    """Return the leaves under the node at `address` in a heap of `width` leaves."""
    height, index = address
    return range(index << height, min((index + 1) << height, width))


def compute_stops(
    model: Model,
    target_codec: TextCodec,
    memory: Tensors,
    outputs: Sequence[Sequence[int]],
    read_options: ReadOptions | None = None,
) -> list[list[Stop]]:
    """Return the stop of each token of each output, by teacher forcing.

    Args:
        model: A model with a walk.
        target_codec: Converts output ids to tokens.
        memory: The memory of sources of equal length, without padding.
        outputs: The output ids for each source.
        read_options: Selects a bounded walk.
    """
    return _find_stops(iterate_model_mass(model, memory, outputs, read_options), target_codec, outputs)


def trace_lines(
    translator: Translator, results: Sequence[LineResult], walk: int | None = None
) -> list[LineTrace]:
    """Return the stops and the word alignment of each result's best translation.

    Args:
        translator: The translator that produced `results`.
        results: The return value of `Translator.translate_lines`.
        walk: The width of the bounded walk that produced `results`, if any.

    Raises:
        ConfigError: If the model has no walk.
    """
    require_walk(translator.generator.capabilities)
    units = [unit for result in results for unit in result.units]
    sources = [encode_source_text(translator.tokenizer, unit.unit.text) for unit in units]
    outputs = [unit.translations[0].ids for unit in units]
    stops: list[list[Stop]] = [[] for _ in units]
    for batch in _build_equal_length_batches(sources, outputs):
        batch_outputs = [outputs[index] for index in batch]
        chunks = translator.generator.iterate_read_mass(
            [sources[index] for index in batch], batch_outputs, walk
        )
        for index, unit_stops in zip(
            batch, _find_stops(chunks, translator.tokenizer.target, batch_outputs), strict=True
        ):
            stops[index] = unit_stops
    traces, start = [], 0
    for result in results:
        end = start + len(result.units)
        traces.append(_join_traces(translator, result, sources[start:end], stops[start:end]))
        start = end
    return traces


def trace_words(translator: Translator, result: LineResult) -> list[SentenceTrace]:
    """Return the mass that each output word read, for each unit of `result` that the network translated.

    Raises:
        ConfigError: If the model has no walk.
    """
    require_walk(translator.generator.capabilities)
    return [_trace_unit(translator, unit) for unit in result.units if unit.hypothesis and unit.hypothesis.ids]


def _trace_unit(translator: Translator, result: UnitResult) -> SentenceTrace:
    tokenizer, placeholders = translator.tokenizer, result.unit.placeholders
    source_ids = encode_source_text(tokenizer, result.unit.text)
    text, output_ids = result.translations[0].text, result.translations[0].ids
    chunks = translator.generator.iterate_read_mass([source_ids], [output_ids], None)
    mass = np.concatenate(list(chunks), axis=1)[0]
    tokens = format_tokens(tokenizer.target, output_ids, placeholders, is_target=True)
    offsets = TokenLocator(text).locate_tokens(text, output_ids, tokens)
    rows_by_start: dict[int, list[int]] = defaultdict(list)
    start = 0
    for row, offset in enumerate(offsets):
        if offset and offset < len(text) and not text[offset].isspace():
            preceding = text[:offset].rstrip()
            if len(preceding) < offset or _counts_characters(tokenizer.target) or is_unspaced(text[offset]):
                start = max(start, len(preceding)) if rows_by_start else 0
        rows_by_start[start].append(row)
    words = [
        WordTrace(text=text[start:end], mass=mass[rows_by_start[start]].mean(0).tolist())
        for start, end in pairwise([*rows_by_start, len(text)])
    ]
    return SentenceTrace(
        source=format_tokens(tokenizer.source, source_ids, placeholders, is_target=False), words=words
    )


def _build_equal_length_batches(
    sources: Sequence[list[int]], outputs: Sequence[list[int]]
) -> Iterator[list[int]]:
    """Yield the indices of units whose sources need no padding. Units with an empty side have no stops."""
    indices = [index for index, ids in enumerate(sources) if len(ids) > 1 and outputs[index]]
    indices.sort(key=lambda index: (len(sources[index]), len(outputs[index])))
    for length, group in groupby(indices, key=lambda index: len(sources[index])):
        batch = list(group)
        costs = np.array([max(length, len(outputs[index])) for index in batch])
        yield from (batch[batch_slice] for batch_slice in split_batches(costs, MAX_BATCH_TOKENS))


def _find_stops(
    mass_chunks: Iterable[np.ndarray], target_codec: TextCodec, outputs: Sequence[Sequence[int]]
) -> list[list[Stop]]:
    summaries = []
    for mass in mass_chunks:
        source_indices = compute_leaf_mass(mass)[..., :-1].argmax(-1)  # the last leaf is EOS
        summaries.append(np.stack((mass.max(-1), mass.argmax(-1), source_indices), axis=-1))
    width = (mass.shape[-1] + 1) // 2
    return [
        [
            Stop(piece=token, stop=get_node_address(int(node), width), mass=round(mass, 4), source=int(leaf))
            for token, (mass, node, leaf) in zip(target_codec.get_tokens(ids), row, strict=False)
        ]
        for ids, row in zip(outputs, np.concatenate(summaries, axis=1).tolist(), strict=True)
    ]


def _counts_characters(codec: TextCodec) -> bool:
    return codec.pre_tokenizer.kind == "chars"


class _AlignedSide:
    """The words of one side of a line; or its characters, if `codec` tokenizes by character."""

    def __init__(self, codec: TextCodec, line: str) -> None:
        matches = list(re.finditer("." if _counts_characters(codec) else r"\S+", line, re.DOTALL))
        self.words = [match[0] for match in matches]
        self._ends = [match.end() for match in matches]
        self._locator = TokenLocator(line)

    def locate_words(self, unit_text: str, ids: Sequence[int], tokens: Sequence[str]) -> list[int | None]:
        """Return the index of the word in which each token of the next unit starts, or None."""
        offsets = self._locator.locate_tokens(unit_text, ids, tokens)
        return [
            None if offset is None or offset >= self._ends[-1] else bisect_right(self._ends, offset)
            for offset in offsets
        ]


def _join_traces(
    translator: Translator, result: LineResult, sources: Sequence[list[int]], stops: Sequence[list[Stop]]
) -> LineTrace:
    source_codec, target_codec = translator.tokenizer.source, translator.tokenizer.target
    source_side = _AlignedSide(source_codec, unicodedata.normalize("NFC", result.source).strip())
    target_side = _AlignedSide(target_codec, result.text)
    trace, links = LineTrace(source=[], stops=[], alignment=""), set()
    for (unit, (best, *_), _), source_ids, unit_stops in zip(result.units, sources, stops, strict=True):
        source_tokens = format_tokens(source_codec, source_ids, unit.placeholders, is_target=False)
        target_tokens = format_tokens(target_codec, best.ids, unit.placeholders, is_target=True)
        source_words = source_side.locate_words(unit.source, source_ids, source_tokens)
        target_words = target_side.locate_words(best.text, best.ids, target_tokens)
        for stop, token, target_word in zip(unit_stops, target_tokens, target_words, strict=False):
            source_word = source_words[stop["source"]]
            if source_word is not None and target_word is not None:
                links.add((source_word, target_word))
            trace["stops"].append({**stop, "piece": token, "source": len(trace["source"]) + stop["source"]})
        trace["source"] += source_tokens
    trace["source"] = trace["source"] or source_codec.get_tokens([EOS])
    copied = _link_copied_words(source_side.words, target_side.words, links)
    trace["alignment"] = " ".join(f"{source}-{target}" for source, target in sorted(chain(links, copied)))
    return trace


def _link_copied_words(
    source_words: Sequence[str], target_words: Sequence[str], links: set[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Link each output word that the network did not write to an equal source word, in order."""
    linked_sources, linked_targets = {source for source, _ in links}, {target for _, target in links}
    unlinked_sources: dict[str, deque[int]] = defaultdict(deque)
    for index, word in enumerate(source_words):
        if index not in linked_sources:
            unlinked_sources[word.strip(SENTENCE_PUNCTUATION)].append(index)
    for index, word in enumerate(target_words):
        if index not in linked_targets and (
            candidates := unlinked_sources.get(word.strip(SENTENCE_PUNCTUATION))
        ):
            yield candidates.popleft(), index
