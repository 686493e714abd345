"""Reading and tokenizing test pairs as a run's training did."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treeheap.config.schema import get_max_source_tokens
from treeheap.data.batching import encode_source_text
from treeheap.data.corpus import CorpusLike, read_corpus
from treeheap.data.tokenizer import EOS
from treeheap.errors import InputError, LimitExceededError
from treeheap.inference.translator import Translator
from treeheap.storage.files import StrPath
from treeheap.text.normalization import compose_text

TokenizedPair = tuple[list[int], list[int]]  # source ids and target ids, each with EOS


class CorpusRow(NamedTuple):
    source: str  # `text<TAB>tags` for a run with features
    target: str
    line_number: int
    location: str  # for messages, such as "test.tsv, line 7"


def read_rows(
    translator: Translator,
    corpus: CorpusLike,
    columns: str | None,
    features: str | int | None,
    encoding: str | None,
) -> Iterator[CorpusRow]:
    """Yield the pairs of `read_corpus(corpus, ...)` with their locations.

    Raises:
        TreeheapError: If the corpus is invalid, or only one of the corpus and the run has feature tags.
    """
    run_has_features = translator.pipeline.profile.has_features
    reader = read_corpus(
        corpus, columns=columns, features=features, encoding=encoding, infer_features=run_has_features
    )
    for index, (source, target) in enumerate(reader):
        if index == 0 and run_has_features and "\t" not in source:
            raise InputError(
                f"the run was trained with feature tags, but {reader.name} has none; "
                "name their column with `features`"
            )
        if reader.has_features and not run_has_features:
            raise InputError("the run was trained without feature tags; omit `features`")
        yield CorpusRow(source, target, reader.line_number, reader.format_location(reader.line_number))


def normalize_targets(translator: Translator, targets: Iterable[str]) -> list[str]:
    """Return references or outputs in NFC if the run was trained on NFC targets, and otherwise unchanged."""
    return list(map(compose_text, targets) if translator.pipeline.profile.composes_targets else targets)


def split_source(source: str) -> tuple[str, str]:
    """Return the text and the tags, as written, of a source for a run with features."""
    text, tab, tags = source.rpartition("\t")
    return (text, tags) if tab else (source, "")


def tokenize_pair(
    translator: Translator, source: str, target: str, name: str = "the source", raw: bool = False
) -> TokenizedPair:
    """Return the ids of a pair as one unit, as in validation, or without the text pipeline if `raw`.

    Raises:
        LimitExceededError: If the source exceeds the model's length limit. The message calls it `name`.
    """
    if not raw:
        source, target = translator.pipeline.prepare_pair(source, target)
    source_ids = encode_source_text(translator.tokenizer, source)
    token_count, limit = len(source_ids) - 1, get_max_source_tokens(translator.run.config)
    if token_count > limit:
        raise LimitExceededError(f"{name} has {token_count:,} tokens, and the limit is {limit:,}; split it")
    return source_ids, [*translator.tokenizer.target.encode(target), EOS]


def list_input_paths(run: Translator | StrPath, corpus: CorpusLike) -> list[StrPath]:
    """Return the paths of `run` and `corpus`, which no output may replace."""
    run_path = run.run.directory if isinstance(run, Translator) else run
    candidates = [run_path, corpus, *(corpus[:2] if isinstance(corpus, list | tuple) else ())]
    return [candidate for candidate in candidates if isinstance(candidate, str | os.PathLike)]
