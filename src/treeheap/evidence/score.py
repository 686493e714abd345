"""The log probability that a run assigns to given pairs."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import NamedTuple, NotRequired, TypedDict

from treeheap.data.corpus import CorpusLike
from treeheap.errors import LimitExceededError
from treeheap.evidence.likelihood import compute_pair_nll
from treeheap.evidence.preprocessing import CorpusRow, TokenizedPair, read_rows, split_source, tokenize_pair
from treeheap.inference.results import LineWarning, WarningLog
from treeheap.inference.translator import Translator, load
from treeheap.storage.files import StrPath

PAIRS_PER_CHUNK = 4096  # sorted by length into batches; bounds the memory for a corpus of any size


class PairScore(TypedDict):
    """The numbers are None for a source that exceeds the model's length limit."""

    line: int
    log_probability: float | None  # of the target's tokens and EOS, given the source
    score: float | None  # the log probability per token
    tokens: int | None
    source: str
    target: str
    features: NotRequired[str]


class _TokenizedRow(NamedTuple):
    result: PairScore
    ids: TokenizedPair | None


def score(
    run: Translator | StrPath,
    corpus: CorpusLike,
    *,
    walk: int | None = None,
    columns: str | None = None,
    features: str | int | None = None,
    encoding: str | None = None,
) -> list[PairScore]:
    """Compute the network's float32 log probability of each pair's target, given its source.

    Args:
        run: A run directory, or a loaded run.
        corpus: One table, two line-aligned files, or (source, target) pairs.
        walk: The width of a bounded walk, if any.
        columns: The source and target columns of a table.
        features: The table's column of feature tags.
        encoding: The encoding of the corpus; UTF-8 by default.

    Returns:
        One result for each pair that has text on both sides, in corpus order.

    Raises:
        TreeheapError: If an argument, the run or the corpus is invalid.
    """
    translator = run if isinstance(run, Translator) else load(run, int8=False)
    return list(iterate_scores(translator, read_rows(translator, corpus, columns, features, encoding), walk))


def iterate_scores(
    translator: Translator, rows: Iterable[CorpusRow], walk: int | None
) -> Iterator[PairScore]:
    """Yield the results of `score` while consuming `rows`."""
    for chunk in batched(_tokenize_rows(translator, rows), PAIRS_PER_CHUNK, strict=False):
        scorable = [(result, ids) for result, ids in chunk if ids is not None]
        if scorable:
            sums = compute_pair_nll(translator, [ids for _, ids in scorable], walk)
            for (result, (_, target_ids)), nll in zip(scorable, sums.tolist(), strict=True):
                result["log_probability"] = -nll
                result["score"] = -nll / len(target_ids)
                result["tokens"] = len(target_ids)
        yield from (result for result, _ in chunk)


def _tokenize_rows(translator: Translator, rows: Iterable[CorpusRow]) -> Iterator[_TokenizedRow]:
    warning_log = WarningLog()
    for source, target, line_number, _ in rows:
        result = PairScore(
            line=line_number,
            log_probability=None,
            score=None,
            tokens=None,
            source=source,
            target=target,
        )
        if translator.pipeline.profile.has_features:
            result["source"], result["features"] = split_source(source)
        try:
            ids = tokenize_pair(translator, source, target)
        except LimitExceededError as error:
            warning_log.add(line_number, [LineWarning("too_long", str(error))])
            ids = None
        yield _TokenizedRow(result, ids)
    warning_log.summarize()
