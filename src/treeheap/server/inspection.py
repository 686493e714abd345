"""The details that the web page shows: each line's warnings, and where each output word was read."""

from typing import TypedDict

from treeheap.errors import TreeheapError
from treeheap.inference.alignment import get_node_address, trace_words
from treeheap.inference.results import LineResult
from treeheap.inference.translator import Translator
from treeheap.runtime.dependencies import report_missing_dependency

MAX_TRACED_CHARACTERS = 2000  # per request; the cost of a trace is quadratic in the sentence length
MIN_REPORTED_MASS = 0.002


class NodeMass(TypedDict):
    height: int
    index: int
    mass: float


class Word(TypedDict):
    text: str
    stops: list[NodeMass]


class Sentence(TypedDict):
    source: list[str]  # the token at each leaf
    words: list[Word]


class LineDetails(TypedDict):
    text: str
    warnings: list[str]
    sentences: list[Sentence]  # empty if the line has no trace
    no_trace_reason: str | None


def inspect_lines(translator: Translator, results: list[LineResult]) -> list[LineDetails]:
    """Return the details of each result. Lines beyond the first `MAX_TRACED_CHARACTERS` get no trace."""
    details, character_count = [], 0
    for result in results:
        character_count += len(result.source)
        sentences, reason = [], None
        if character_count > MAX_TRACED_CHARACTERS:
            reason = f"trees are drawn only for the first {MAX_TRACED_CHARACTERS:,} characters"
        elif result.text:
            try:
                with report_missing_dependency("drawing this run's tree"):
                    sentences = _trace_sentences(translator, result)
                if not sentences:
                    reason = "the output comes from stored entries or copied text, not from the network"
            except TreeheapError as error:
                reason = str(error)
        warnings = [warning.message for warning in result.warnings]
        details.append(
            LineDetails(text=result.text, warnings=warnings, sentences=sentences, no_trace_reason=reason)
        )
    return details


def _trace_sentences(translator: Translator, result: LineResult) -> list[Sentence]:
    return [
        Sentence(
            source=trace["source"],
            words=[
                Word(text=word["text"], stops=_list_stops(word["mass"], len(trace["source"])))
                for word in trace["words"]
            ],
        )
        for trace in trace_words(translator, result)
    ]


def _list_stops(masses: list[float], width: int) -> list[NodeMass]:
    stops = []
    for node, mass in enumerate(masses):
        if mass >= MIN_REPORTED_MASS:
            height, index = get_node_address(node, width)
            stops.append(NodeMass(height=height, index=index, mass=round(mass, 3)))
    return stops
