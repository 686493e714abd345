"""The first stage of translation: a line of text to the inputs of the search."""

from typing import NamedTuple

from treeheap.config.schema import get_max_source_tokens
from treeheap.data.batching import encode_source_text
from treeheap.data.encoding import get_constraints
from treeheap.errors import InputError, LimitExceededError
from treeheap.inference.options import DecodingOptions
from treeheap.inference.results import LineWarning
from treeheap.inference.search.constraints import Constraint, PlaceholderConstraint, StandInConstraint
from treeheap.runs.run import Run
from treeheap.runs.text import load_lexicon, load_pipeline
from treeheap.text.lexicon import Entry
from treeheap.text.units import Line, Unit

# Decoding takes time quadratic in a unit's length, and a word cannot be split. A word-level run accepts
# this many tokens, or twice its longest training source.
MAX_WORD_TOKENS = 1024


class Request(NamedTuple):
    """What the search needs for one unit. Units with equal requests are decoded once."""

    source_ids: tuple[int, ...]  # with EOS
    required_counts: tuple[tuple[int, int], ...] = ()  # token id and count
    tag_pairs: tuple[tuple[int, int], ...] = ()  # opening and closing id

    def create_constraint(self, has_placeholder_tokens: bool) -> Constraint | None:
        """Return the initial constraint of the search, or None if there is nothing to enforce."""
        if not self.required_counts:
            return None
        if not has_placeholder_tokens:
            return StandInConstraint(dict(self.required_counts))
        opening_ids = {closing_id: opening_id for opening_id, closing_id in self.tag_pairs}
        return PlaceholderConstraint(dict(self.required_counts), opening_ids)


class PreparedLine(NamedTuple):
    """A line that is split into units."""

    text: str
    line: Line
    requests: list[Request | None]  # for each unit; None if its `entries` already hold its output
    warnings: list[LineWarning]


def check_text(text: str, name: str) -> None:
    """Raise `InputError`, which calls it `name`, unless `text` is a string of valid Unicode."""
    try:
        str.encode(text)
    except TypeError, UnicodeError:
        raise InputError(f"{name} is not text: {text!r:.60}") from None


class Preprocessor:
    """Applies a run's text pipeline and tokenizer to source lines."""

    def __init__(self, run: Run) -> None:
        self.pipeline = load_pipeline(run)
        self._tokenizer, self.lexicon = run.tokenizer, load_lexicon(run)
        self._max_tokens = self._max_unit_tokens = get_max_source_tokens(run.config)
        if self.pipeline.profile.is_word_level:
            self._max_unit_tokens = min(self._max_tokens, max(MAX_WORD_TOKENS, 2 * run.corpus.longest_source))

    def prepare_line(self, text: str, options: DecodingOptions) -> PreparedLine:
        """Split and encode `text`. A unit past the length limit gets an empty output and a warning."""
        if not options.raw:
            line = self.pipeline.split_line(text, options.glossary, self.lexicon if options.lexicon else None)
        elif text.strip():
            line = Line((Unit(text, text.strip()),), ("", ""))
        else:
            line = Line((), ("",))
        warnings = [LineWarning(*warning) for warning in line.warnings]
        max_tokens = self._max_tokens if options.raw else self._max_unit_tokens
        units, requests = list(line.units), []
        for index, unit in enumerate(line.units):
            request = None if unit.entries else self._create_request(unit)
            if request and (token_count := len(request.source_ids) - 1) > max_tokens:
                message = f"not translated: it has {token_count:,} tokens, and the limit is {max_tokens:,}"
                warnings.append(LineWarning("too_long", message))
                units[index], request = Unit("", unit.source, entries=(Entry("", 0),), origin="unknown"), None
            requests.append(request)
        return PreparedLine(text, Line(tuple(units), line.separators), requests, warnings)

    def encode_source(self, text: str, name: str) -> list[int]:
        """See `Translator.encode_source`."""
        check_text(text, name)
        ids = encode_source_text(self._tokenizer, self.pipeline.prepare_source(text))
        if len(ids) - 1 > self._max_tokens:
            raise LimitExceededError(
                f"{name} has {len(ids) - 1:,} tokens, and the limit is {self._max_tokens:,}; split it"
            )
        return ids

    def _create_request(self, unit: Unit) -> Request:
        source_ids = tuple(encode_source_text(self._tokenizer, unit.text))
        if not unit.placeholders:
            return Request(source_ids)
        counts, tag_pairs = get_constraints(self._tokenizer, unit)
        return Request(source_ids, tuple(counts.items()), tag_pairs)
