"""Groups sources into the batches that are decoded together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from treeheap.inference.search.constraints import Constraint

MAX_BATCH_TOKENS = 8192  # source tokens per batch, so that long sources form small batches
MAX_COMPILED_BATCH_TOKENS = 512  # native code gains more from a memory that stays in the cache than from rows


class Source(NamedTuple):
    """One input of the search."""

    key: int  # identifies it to the caller
    ids: Sequence[int]  # with EOS
    constraint: Constraint | None = None


class Batch(NamedTuple):
    """Sources that are decoded together."""

    width: int  # the padded length
    sources: list[Source]


def compute_padded_length(length: int) -> int:
    """Return the width at which a source of `length` ids is encoded.

    It does not depend on the other sources of a batch. Extra padding would change the order of some sums,
    and int8 rounding can turn a difference in the last bit into a different translation.
    """
    multiple = max(4, 2 ** length.bit_length() // 8)
    return length + -length % multiple


def iterate_batches(sources: Iterable[Source], batch_size: int, max_tokens: int) -> Iterator[Batch]:
    """Yield each batch as soon as it is full, and then the others, widest first.

    Sources with a constraint may need Python at every step, so they have separate batches.
    """
    groups: dict[tuple[int, bool], list[Source]] = defaultdict(list)
    for source in sources:
        width = compute_padded_length(len(source.ids))
        key = width, source.constraint is not None
        groups[key].append(source)
        if len(groups[key]) >= min(batch_size, max_tokens // width):
            yield Batch(width, groups.pop(key))
    for (width, _), group in sorted(groups.items(), reverse=True):
        yield Batch(width, group)
