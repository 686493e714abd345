"""Detects repetition loops in an output, and constrains a second search so that it cannot repeat them.

Outputs without a loop are never constrained, so legitimate repetition costs nothing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from treeheap.data.tokenizer import TextCodec
from treeheap.inference.generator import Generator, SearchResult
from treeheap.inference.options import DecodingOptions
from treeheap.inference.search import Hypothesis
from treeheap.inference.search.constraints import Constraint

MAX_BLOCK_TOKENS = 16  # the longest block that counts as repeated
MIN_LOOP_TOKENS = 3  # a loop repeats at least this many tokens after its first block
MAX_FRAGMENT_TOKENS = 4  # a source up to this length is a fragment, such as a menu item
# A fragment's output keeps one repeated word, as in "side by side", if avoiding it costs more nats than this.
MAX_REPAIR_COST = 4.0

_REPEATED_BLOCK = re.compile(rf"(.{{1,{MAX_BLOCK_TOKENS}}}?)\1+", re.DOTALL)
_WORD = re.compile(r"[^\W\d]{2,}")


def repair_loops(
    generator: Generator, results: Iterable[SearchResult], options: DecodingOptions, normalize_length: bool
) -> Iterator[SearchResult]:
    """Yield `results`. Each source whose best output loops is decoded again, and comes last.

    The other arguments are those of the `Generator.iterate_results` call that returned `results`.
    """
    tokenizer = generator.run.tokenizer
    checks_fragments = normalize_length and tokenizer.target.pre_tokenizer.kind in ("subword", "file")
    loops, fragments = [], []
    fallbacks: dict[int, list[Hypothesis]] = {}  # for the fragments whose repetition may be right
    for source, hypotheses in results:
        best = hypotheses[0]
        repeat_count = (
            count_fragment_repeats(source.ids, best.ids, tokenizer.target) if checks_fragments else 0
        )
        is_suspect = repeat_count or has_loop(source.ids, best.ids, tokenizer.target)
        # A number that is spelled out can repeat a word many times.
        if best.complete and (not is_suspect or any(map(str.isdigit, tokenizer.source.decode(source.ids)))):
            yield source, hypotheses
        elif repeat_count:
            constraint = RepetitionConstraint(1, source.constraint, is_certain_loop=repeat_count > 1)
            fragments.append(source._replace(constraint=constraint))
            if not constraint.is_certain_loop:
                fallbacks[source.key] = hypotheses
        else:
            max_copies = max(2, count_max_copies(source.ids))
            constraint = RepetitionConstraint(max_copies, source.constraint, is_certain_loop=True)
            loops.append(source._replace(constraint=constraint))
    if loops:
        yield from generator.iterate_results(loops, options, normalize_length=normalize_length)
    if fragments:
        # The score per token rewards padding a fragment with likely words, so this search ranks by the total.
        for source, hypotheses in generator.iterate_results(fragments, options, normalize_length=False):
            fallback = fallbacks.get(source.key)
            if fallback and fallback[0].log_probability - hypotheses[0].log_probability > MAX_REPAIR_COST:
                yield source, fallback
            else:
                yield source, _restore_length_normalization(hypotheses)


def _restore_length_normalization(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Divide all scores by the length of the best hypothesis, which keeps their order."""
    length = len(hypotheses[0].ids) + 1
    return [hypothesis._replace(score=hypothesis.score / length) for hypothesis in hypotheses]


def count_max_copies(ids: Sequence[int]) -> int:
    """Return the highest number of consecutive copies of any block of tokens in `ids`."""
    return max((copy_count for _, copy_count in _find_repeated_blocks(ids)), default=1)


def has_loop(source_ids: Sequence[int], output_ids: Sequence[int], target_codec: TextCodec) -> bool:
    """Return whether the output repeats a block with letters at least twice more than the source does."""
    if len(output_ids) - len(set(output_ids)) < MIN_LOOP_TOKENS:
        return False
    return any(
        copy_count > 2
        and (copy_count - 1) * len(block) >= MIN_LOOP_TOKENS
        and copy_count >= count_max_copies(source_ids) + 2
        and any(map(str.isalpha, target_codec.decode(block)))
        for block, copy_count in _find_repeated_blocks(output_ids)
    )


def count_fragment_repeats(
    source_ids: Sequence[int], output_ids: Sequence[int], target_codec: TextCodec
) -> int:
    """Return how often the output repeats a word, if the source is a fragment without repeats; else 0."""
    token_count = len(source_ids) - 1  # without EOS
    if token_count > MAX_FRAGMENT_TOKENS or len(set(source_ids)) < len(source_ids):
        return 0
    return max(Counter(_WORD.findall(target_codec.decode(output_ids).casefold())).values(), default=1) - 1


def _find_repeated_blocks(ids: Sequence[int]) -> list[tuple[list[int], int]]:
    matches = _REPEATED_BLOCK.finditer("".join(map(chr, ids)))
    return [(list(map(ord, match[1])), len(match[0]) // len(match[1])) for match in matches]


class RepetitionConstraint(Constraint):
    """Bans repetition, in addition to what another constraint bans.

    Args:
        max_copies: The maximum number of consecutive copies of a block. With 1, no token may occur twice,
            consecutively or not.
        base: The other constraint, if any. Its required tokens are never banned.
        is_certain_loop: Let the output end where the model would repeat itself.
        prefix: The tokens that have been emitted.
    """

    def __init__(
        self, max_copies: int, base: Constraint | None, is_certain_loop: bool, prefix: tuple[int, ...] = ()
    ) -> None:
        self._max_copies, self._base, self._prefix = max_copies, base, prefix
        self.is_certain_loop = is_certain_loop
        repeating_ids = self._find_repeating_ids()
        self.banned_ids, self.ending_ids = repeating_ids, repeating_ids if is_certain_loop else ()
        if base:
            self.pending_ids, self.boosted_ids = base.pending_ids, base.boosted_ids
            self.banned_ids = [*base.banned_ids, *repeating_ids]

    def advance(self, token_id: int) -> RepetitionConstraint:
        base = self._base.advance(token_id) if self._base else None
        prefix = (*self._prefix[-MAX_BLOCK_TOKENS * self._max_copies :], token_id)
        return RepetitionConstraint(self._max_copies, base, self.is_certain_loop, prefix)

    def _find_repeating_ids(self) -> Sequence[int]:
        prefix, max_copies = self._prefix, self._max_copies
        if max_copies == 1:
            return prefix
        # Ban the token that would start a further copy of a block that the prefix ends with.
        block_sizes = range(1, min(MAX_BLOCK_TOKENS, len(prefix) // max_copies) + 1)
        return [
            prefix[-size]
            for size in block_sizes
            if prefix[-size * max_copies :] == prefix[-size:] * max_copies
        ]
