"""The options of one translation call."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from treeheap.config.schema import DEFAULT_BATCH_SIZE, DEFAULT_BEAM, MAX_BEAM
from treeheap.errors import ConfigError
from treeheap.storage.files import StrPath
from treeheap.text.glossary import Glossary
from treeheap.text.profile import TextProfile

type GlossaryLike = Glossary | Mapping[str, str] | StrPath


@dataclass(frozen=True)
class DecodingOptions:
    """How to translate. Construction raises `ConfigError` for a value that is out of range.

    Attributes:
        beam: The beam width; 1 selects greedy search, and None the run's setting. It is raised to `n_best`.
        batch_size: The maximum number of sources in a batch.
        walk: The number of nodes per level that a bounded walk keeps, or None for the exact walk.
        raw: Pass each line to the network as it is, without the text pipeline, stored entries, shortlist,
            pruning or loop repair.
        lexicon: Answer known words from the entries that a word-level run stores, and rerank the outputs
            for other words by their agreement with those entries.
        glossary: Source terms with the target terms that they must become.
        n_best: The maximum number of translations of a line; by default, `beam`. It does not change the
            best one, and 1 is the fastest.
        confidence: Estimate each translation's confidence, for which a word-level run searches its entries.
    """

    beam: int | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    walk: int | None = None
    raw: bool = False
    lexicon: bool = True
    glossary: Glossary | None = None
    n_best: int | None = None
    confidence: bool = True

    def __post_init__(self) -> None:
        if self.beam is not None and not 1 <= self.beam <= MAX_BEAM:
            raise ConfigError(f"`beam` is {self.beam}; it must be from 1 to {MAX_BEAM}")
        if self.batch_size < 1:
            raise ConfigError(f"`batch_size` is {self.batch_size}; it must be at least 1")
        if self.walk is not None and self.walk < 1:
            raise ConfigError(f"`walk` is {self.walk}; it must be at least 1")
        if self.n_best is not None and not 1 <= self.n_best <= MAX_BEAM:
            raise ConfigError(f"`n_best` is {self.n_best}; it must be from 1 to {MAX_BEAM}")
        if self.raw and self.glossary:
            raise ConfigError("`glossary` needs the text pipeline, which `raw` turns off; omit one of them")

    def should_normalize_length(self, profile: TextProfile) -> bool:
        """Return whether outputs are ranked by log probability per token, instead of by log probability.

        A lexicon needs the order of probability. That order favors short outputs, which costs an inflection
        model accuracy, because its candidates often differ by an affix.
        """
        return self.raw or not profile.is_word_level or profile.has_features

    def resolve_beam(self, run_beam: int) -> int:
        """Return the beam width to use for a run whose `config.beam` is `run_beam`."""
        n_best = self.n_best or 1
        if self.beam is not None:
            return max(self.beam, n_best)
        return run_beam if n_best <= run_beam else max(DEFAULT_BEAM, n_best)


def load_glossary(glossary: GlossaryLike | None, encoding: str | None = None) -> Glossary | None:
    """Return `glossary` as a `Glossary`, or None.

    Args:
        glossary: Terms, or the path of a JSON object or of a two-column table in any corpus format.
        encoding: The table's text encoding, if it is not UTF-8.

    Raises:
        TreeheapError: If the table is unreadable, or a term is empty or has two different targets.
    """
    if glossary is None or isinstance(glossary, Glossary):
        return glossary
    if not isinstance(glossary, str | os.PathLike):
        return Glossary(glossary)
    from treeheap.data.corpus import read_corpus
    from treeheap.readers.compression import get_format_suffix
    from treeheap.readers.text import read_lines

    if get_format_suffix(os.fspath(glossary)) == ".json":
        # The corpus reader would take an object for one record, and its first two values for a pair.
        with suppress(msgspec.DecodeError):
            return Glossary(
                msgspec.json.decode("\n".join(read_lines(glossary, encoding)), type=dict[str, str])
            )
    return Glossary(read_corpus(glossary, encoding=encoding, infer_features=False))
