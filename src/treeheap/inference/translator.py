"""Text to text, in three stages: preprocess, generate and postprocess."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from treeheap.config.schema import DEFAULT_BATCH_SIZE
from treeheap.errors import InputError
from treeheap.inference.analogy import AnalogyIndex
from treeheap.inference.batches import Source, compute_padded_length
from treeheap.inference.confidence import ConfidenceEstimator
from treeheap.inference.generator import Generator, SearchResult
from treeheap.inference.options import DecodingOptions, GlossaryLike, load_glossary
from treeheap.inference.postprocessing import Postprocessor, remove_duplicates, remove_line_breaks
from treeheap.inference.preprocessing import Preprocessor, check_text
from treeheap.inference.repetition import repair_loops
from treeheap.inference.request_table import RequestTable
from treeheap.inference.reranking import Reranker
from treeheap.inference.results import LineResult, Translation, log_warnings
from treeheap.inference.search import Hypothesis
from treeheap.models.registry import CustomClasses
from treeheap.runs.run import Run
from treeheap.storage.files import StrPath

if TYPE_CHECKING:
    from treeheap.heap.fold import Fold
    from treeheap.models.base import Model

DEFAULT_OPTIONS = DecodingOptions()


class Translator:
    """A trained run that is ready to translate. It is thread-safe. Create one with `treeheap.load`."""

    def __init__(self, generator: Generator) -> None:
        self.generator, self.run, self.tokenizer = generator, generator.run, generator.run.tokenizer
        self._preprocessor = Preprocessor(self.run)
        self.pipeline = self._preprocessor.pipeline
        self.lexicon, codec = self._preprocessor.lexicon, self.tokenizer.target
        analogies = None if self.lexicon is None else AnalogyIndex(self.lexicon, codec.pre_tokenizer.kind)
        self._reranker = analogies and Reranker(analogies, codec)
        self.confidence_estimator = ConfidenceEstimator(self.run, analogies)
        self._postprocessor = Postprocessor(self.run, self.pipeline, self.confidence_estimator)

    @property
    def model(self) -> Model:
        """The PyTorch model, loaded on first use. Translating on a CPU does not need it."""
        return self.generator.model

    def translate(
        self,
        texts: Iterable[str],
        *,
        beam: int | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        walk: int | None = None,
        raw: bool = False,
        lexicon: bool = True,
        glossary: GlossaryLike | None = None,
    ) -> list[str]:
        """Return one line for each text, and log the warnings. See `n_best` for the arguments and errors."""
        options = DecodingOptions(
            beam, batch_size, walk, raw, lexicon, load_glossary(glossary), n_best=1, confidence=False
        )
        results = self.translate_lines(texts, options)
        log_warnings(results)
        return [result.text for result in results]

    def n_best(
        self,
        texts: Iterable[str],
        *,
        beam: int | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        walk: int | None = None,
        raw: bool = False,
        lexicon: bool = True,
        glossary: GlossaryLike | None = None,
    ) -> list[list[Translation]]:
        """Return up to `beam` distinct translations of each text, best first, and log the warnings.

        `DecodingOptions` documents the keyword arguments. `glossary` may also be a mapping from source term
        to target term, or the path of a table of them.

        Raises:
            TreeheapError: If an option is invalid, or `texts` is not an iterable of strings.
        """
        options = DecodingOptions(beam, batch_size, walk, raw, lexicon, load_glossary(glossary))
        results = self.translate_lines(texts, options)
        log_warnings(results)
        return [result.translations for result in results]

    def translate_lines(
        self, texts: Iterable[str], options: DecodingOptions = DEFAULT_OPTIONS
    ) -> list[LineResult]:
        """Return each text's translations and warnings, and log nothing.

        A text that exceeds the length limit has an empty output and a warning of the kind "too_long".

        Raises:
            TreeheapError: If `options` do not suit the run, or `texts` is not an iterable of strings.
        """
        if isinstance(texts, str):
            raise InputError("`texts` is one string; pass a list of strings, such as [text]")
        table = RequestTable(bool(self.tokenizer.placeholder_ids))

        def iterate_sources() -> Iterator[Source]:
            for line_number, text in enumerate(texts, 1):
                check_text(text, f"line {line_number}")
                yield from table.add_line(self._preprocessor.prepare_line(text, options))

        results: dict[int, LineResult] = {}
        with self._start_search(iterate_sources(), table.texts, options) as search_results:
            for index, line in table.iterate_complete_lines(search_results):
                results[index] = self._postprocessor.build_result(line, table.outputs, options)
        return [results[index] for index in range(len(results))]

    def get_batch_width(self, text: str, options: DecodingOptions = DEFAULT_OPTIONS) -> int:
        """Return the padded length of the first unit of `text` that needs the network, or 0 if none does.

        Only units of equal width share a batch, so a caller that queues lines can group them by it.
        """
        try:
            check_text(text, "`text`")
        except InputError:
            return 0
        request = next(filter(None, self._preprocessor.prepare_line(text, options).requests), None)
        return compute_padded_length(len(request.source_ids)) if request else 0

    def encode_source(self, text: str, name: str = "the source") -> list[int]:
        """Return the ids of `text` as one normalized unit, without placeholders and with EOS.

        Raises:
            TreeheapError: If `text` is not a valid string or exceeds the length limit. The message calls
                it `name`.
        """
        return self._preprocessor.encode_source(text, name)

    def decode_hypotheses(self, hypotheses: Iterable[Hypothesis]) -> list[Translation]:
        """Convert hypotheses to single lines of text. Of those with equal text, only the first is kept."""
        decode = self.tokenizer.target.decode
        return remove_duplicates(
            Translation(remove_line_breaks(decode(ids)), score, log_probability, ids, complete)
            for score, log_probability, ids, complete, *_ in hypotheses
        )

    @contextmanager
    def _start_search(
        self, sources: Iterable[Source], texts: Sequence[str], options: DecodingOptions
    ) -> Iterator[Iterator[SearchResult]]:
        """Yield the results of searching, reranking and repairing. A source's key is its index in `texts`."""
        profile = self.pipeline.profile
        weights = self.confidence_estimator.calibration.ranking_weights
        reranker = self._reranker if weights and options.lexicon and not options.raw else None
        # The length is a feature of the reranker.
        normalize_length = options.should_normalize_length(profile) and not reranker
        stream = self.generator.iterate_results(
            sources,
            options,
            normalize_length=normalize_length,
            needs_contenders=reranker is not None,
            needs_read_mass=profile.level == "sentence",
        )
        results: Iterator[SearchResult] = stream
        if reranker:
            count = 1 if options.n_best == 1 else None
            results = (
                (source, reranker.rerank(texts[source.key], hypotheses, weights)[:count])
                for source, hypotheses in stream
            )
        if not options.raw and profile.level != "sequence":
            results = repair_loops(self.generator, results, options, normalize_length)
        with closing(stream):
            yield results


def load(
    run: StrPath,
    *,
    threads: int | None = None,
    device: str | None = None,
    int8: bool = True,
    model: type[Model] | None = None,
    fold: type[Fold] | None = None,
) -> Translator:
    """Open a run for translation.

    Args:
        run: The run directory, or a zip file of it.
        threads: The number of CPU threads; by default, one per core.
        device: "cpu", "cuda" or "cuda:N"; by default, a GPU if there is one.
        int8: Use ONNX Runtime with int8 weights on a CPU, or bfloat16 on a GPU. If False, use PyTorch in
            float32.
        model: The custom model class that the run was trained with, if any.
        fold: The custom fold class that the run was trained with, if any.

    Raises:
        TreeheapError: If the run is missing, damaged or untrained, or `threads` or `device` is invalid.
    """
    opened_run = Run.open(run)
    opened_run.check_trained()
    return Translator(Generator(opened_run, threads, device, int8, CustomClasses(model, fold)))
