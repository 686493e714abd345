"""Synthetic sources for a student: the start of one sentence, joined to the end of another at a shared word.

On a small corpus, a student memorizes the teacher's outputs. Further sources show it how the teacher
generalizes, and need no references.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from treeheap.config.schema import Config
from treeheap.text.scripts import WORD

MAX_RECOMBINED_PER_SOURCE = 3
MAX_TOTAL_SOURCES = 120_000  # the default budget passes over these about ten times
# Sources times the teacher's parameters. On one CPU thread, translating them takes a fifth of the minute.
TEACHER_WORK_PER_MINUTE = 7e9
MAX_ATTEMPTS_PER_SOURCE = 4  # a corpus with few shared words has few distinct recombinations


def select_recombined_count(source_count: int, config: Config, teacher_parameter_count: int) -> int:
    """Return how many sources to add to `source_count`. It does not depend on the machine, so runs resume."""
    if config.epochs:
        return 0
    total = min((1 + MAX_RECOMBINED_PER_SOURCE) * source_count, MAX_TOTAL_SOURCES)
    if config.minutes:
        total = min(total, int(config.minutes * TEACHER_WORK_PER_MINUTE / teacher_parameter_count))
    return max(total - source_count, 0)


def recombine_sources(sources: Sequence[str], count: int, seed: int) -> list[str]:
    """Return up to `count` distinct sentences that are not among `sources`, nor longer than the longest."""
    occurrences = defaultdict(list)
    for source in sources:
        for match in WORD.finditer(source):
            if match.start():
                occurrences[match[0]].append((source, match.start()))
    groups = [group for group in occurrences.values() if len(group) > 1]
    if not groups:
        return []
    rng, seen, max_length = random.Random(seed), set(sources), max(map(len, sources))
    results: list[str] = []
    for group in rng.choices(groups, list(map(len, groups)), k=MAX_ATTEMPTS_PER_SOURCE * count):
        (first, end), (second, start) = rng.sample(group, 2)
        text = first[:end] + second[start:]
        if text not in seen and len(text) <= max_length:
            seen.add(text)
            results.append(text)
            if len(results) == count:
                break
    return results
