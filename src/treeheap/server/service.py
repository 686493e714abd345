"""Translates the texts of one request, independently of HTTP."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from treeheap.errors import LimitExceededError
from treeheap.inference.options import DecodingOptions, load_glossary
from treeheap.inference.results import LineResult
from treeheap.server.batching import Batcher
from treeheap.server.languages import AUTO, Detection, RunRegistry, ServedRun
from treeheap.server.parameters import Parameters

MAX_ALTERNATIVES = 10
_MAX_INLINE_CHARACTERS = 500  # preprocessing more than this would block the event loop noticeably


@dataclass(frozen=True)
class TextResult:
    """The translation of one text, which may have several lines."""

    text: str
    alternatives: list[str]
    lines: list[LineResult]  # empty for HTML


@dataclass(frozen=True)
class RequestResult:
    run: ServedRun
    detection: Detection | None  # None unless the source language was "auto"
    texts: list[TextResult]


@dataclass(frozen=True)
class TranslationService:
    registry: RunRegistry
    batcher: Batcher
    default_options: DecodingOptions

    async def translate_request(self, parameters: Parameters) -> RequestResult:
        """Translate all texts of a request with one run.

        Raises:
            TreeheapError: No run has the language pair, or a line exceeds the model's length limit.
        """
        runs = self.registry.find_runs(parameters.source, parameters.target)
        run, detection = runs[0], None
        if parameters.source == AUTO:
            sample = " ".join(parameters.texts)
            run, detection = await asyncio.to_thread(self.registry.detect_run, sample, runs)
        alternative_count = min(parameters.alternatives, MAX_ALTERNATIVES)
        options = replace(self.default_options, n_best=alternative_count + 1)
        if parameters.glossary:
            options = replace(options, glossary=await asyncio.to_thread(load_glossary, parameters.glossary))
        if parameters.format == "html":
            results = await asyncio.to_thread(self._translate_html, run, parameters.texts, options)
        else:
            results = await self._translate_plain_text(run, parameters.texts, options, alternative_count)
        return RequestResult(run, detection, results)

    async def _translate_plain_text(
        self, run: ServedRun, texts: list[str], options: DecodingOptions, alternative_count: int
    ) -> list[TextResult]:
        lines_by_text = [text.split("\n") for text in texts]
        sources = [line.removesuffix("\r") for lines in lines_by_text for line in lines]
        if sum(map(len, sources)) + len(sources) > _MAX_INLINE_CHARACTERS:
            future = await asyncio.to_thread(self.batcher.submit, run.translator, sources, options)
        else:
            future = self.batcher.submit(run.translator, sources, options)
        results = iter(_check_translated(await asyncio.wrap_future(future)))
        return [
            _join_results(lines, [next(results) for _ in lines], alternative_count) for lines in lines_by_text
        ]

    def _translate_html(self, run: ServedRun, texts: list[str], options: DecodingOptions) -> list[TextResult]:
        from treeheap.documents import translate_document

        def translate_segments(segments: list[str], line_numbers: list[int]) -> list[str]:
            results = self.batcher.submit(run.translator, segments, options).result()
            return [result.text for result in _check_translated(results)]

        return [
            TextResult(translate_document(text, "html", translate_segments, name="q"), [], [])
            for text in texts
        ]


def _check_translated(results: list[LineResult]) -> list[LineResult]:
    """Return `results`, or raise if a line was skipped, which the API has no other way to report."""
    for result in results:
        for warning in result.warnings:
            if warning.kind == "too_long":
                raise LimitExceededError(warning.message)
    return results


def _join_results(lines: Sequence[str], results: list[LineResult], alternative_count: int) -> TextResult:
    """Combine the lines' results. Alternative N has each line's translation of rank N, or else its best."""
    candidates = []
    for rank in range(alternative_count + 1):
        outputs = [
            result.translations[rank].text if rank < len(result.translations) else result.text
            for result in results
        ]
        candidates.append("\n".join(map(_restore_whitespace, lines, outputs, strict=True)))
    best, *alternatives = dict.fromkeys(candidates)
    return TextResult(best, alternatives, results)


def _restore_whitespace(line: str, output: str) -> str:
    """Return `output` with the leading and trailing whitespace of `line`, which includes a CR."""
    if not line.strip():
        return line
    return line.removesuffix(line.lstrip()) + output.strip() + line.removeprefix(line.rstrip())
