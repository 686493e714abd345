"""Fits a run's reranking, confidence function and coverage threshold on validation data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from treeheap.data.batching import encode_source_text
from treeheap.data.tokenizer import TextCodec
from treeheap.inference.analogy import AnalogyIndex
from treeheap.inference.confidence import Calibration
from treeheap.inference.coverage import compute_token_coverage, compute_word_coverage
from treeheap.inference.generator import Generator
from treeheap.inference.options import DecodingOptions
from treeheap.inference.reranking import Reranker, fit_ranking_weights, select_contenders
from treeheap.inference.results import LineResult
from treeheap.inference.search import Hypothesis
from treeheap.inference.translator import Translator
from treeheap.models.registry import CustomClasses
from treeheap.runs.run import Run
from treeheap.text.normalization import compose_text
from treeheap.text.units import Unit
from treeheap.text.words import WordProcessor

MAX_SOURCES = 1000
MAX_SOURCE_CHARACTERS = 40_000  # in total, which bounds the time
MIN_SOURCES = 20  # with fewer, nothing is fitted
# The mean of a standard normal prior: a higher surprisal per token lowers the confidence.
PRIOR_WEIGHTS = (0.0, -2.0, 2.0, 0.0)
NEWTON_STEPS = 25
UNREAD_WARNING_RATE = 0.02  # the highest fraction of validation sources that get an "unread_words" warning
MAX_UNREAD_COVERAGE = 0.35  # a word with more than this fraction of a token's mean coverage counts as read


@dataclass
class _Example:
    """A validation line. `best` is the output of `unit`, and `text` that of the whole line."""

    result: LineResult
    references: list[str]
    unit: Unit
    source_ids: list[int]
    best: Hypothesis
    text: str


def fit_calibration(
    run: Run,
    validation_pairs: Iterable[tuple[str, str]],
    custom: CustomClasses | None = None,
    threads: int | None = None,
) -> bytes:
    """Translate validation sources with the network alone, and fit the calibration to the outputs.

    Args:
        run: A run with its final weights, and with its graphs if it has any.
        validation_pairs: Pairs as the corpus has them. Only the first are used.
        custom: The classes that the run was trained with.
        threads: The number of CPU threads; by default, one per core.

    Returns:
        The content of the run's calibration file.
    """
    translator = Translator(Generator(run, threads, device="cpu", custom=custom))
    profile = translator.pipeline.profile
    examples = _translate_examples(translator, _group_references(validation_pairs))
    if len(examples) < MIN_SOURCES:
        return msgspec.json.encode(Calibration())
    ranking_weights = _fit_reranking(translator, examples)
    features = [
        translator.confidence_estimator.compute_features(
            example.unit.text, len(example.source_ids), example.best
        )
        for example in examples
    ]
    qualities = [
        _compute_quality(example.text, example.references, profile.is_word_level) for example in examples
    ]
    prior_weights = np.pad(PRIOR_WEIGHTS, (0, len(features[0]) - len(PRIOR_WEIGHTS)))
    weights = fit_logistic_regression(np.array(features), np.array(qualities), prior_weights)
    min_coverage = (
        _fit_min_coverage(translator.tokenizer.source, examples) if profile.level == "sentence" else 0.0
    )
    return msgspec.json.encode(Calibration(tuple(weights.tolist()), min_coverage, ranking_weights))


def _group_references(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    references: dict[str, list[str]] = defaultdict(list)
    character_count = 0
    for source, target in pairs:
        if source not in references:
            if len(references) == MAX_SOURCES or character_count > MAX_SOURCE_CHARACTERS:
                break
            character_count += len(source)
        references[source].append(compose_text(target))
    return references


def _translate_examples(translator: Translator, references: Mapping[str, list[str]]) -> list[_Example]:
    examples, options = [], DecodingOptions(lexicon=False, n_best=1, confidence=False)
    for result in translator.translate_lines(list(references), options):
        if units := [(unit, best) for unit, _, best in result.units if best and best.complete]:
            # A line with several units contributes its longest, whose quality is closest to the line's.
            unit, best = max(units, key=lambda item: len(item[1].ids))
            source_ids = encode_source_text(translator.tokenizer, unit.text)
            examples.append(_Example(result, references[result.source], unit, source_ids, best, result.text))
    return examples


def _fit_reranking(translator: Translator, examples: Sequence[_Example]) -> tuple[float, ...]:
    """Return the ranking weights, and give each single word of `examples` its reranked output."""
    if translator.lexicon is None:
        return ()
    pipeline, codec = translator.pipeline, translator.tokenizer.target
    words = [example for example in examples if len(example.result.units) == 1]
    # The run stores its held-out entries too, and they would give the answers away.
    processor = WordProcessor(pipeline.profile)
    held_out_keys = {processor.get_lexicon_key(example.result.source) for example in examples}
    reranker = Reranker(AnalogyIndex(translator.lexicon, codec.pre_tokenizer.kind, held_out_keys), codec)
    results = translator.generator.generate(
        [word.source_ids for word in words],
        DecodingOptions(n_best=1),
        normalize_length=False,
        needs_contenders=True,
    )

    def get_text(word: _Example, hypothesis: Hypothesis) -> str:
        return pipeline.restore_unit(word.unit, codec.decode(hypothesis.ids))

    features, labels = [], []
    for word, contenders in zip(words, map(select_contenders, results), strict=True):
        features.append(reranker.compute_features(word.unit.text, contenders))
        labels.append([_is_right(get_text(word, contender), word.references) for contender in contenders])
    if weights := fit_ranking_weights(features, labels):
        for word, hypotheses in zip(words, results, strict=True):
            word.best = reranker.rerank(word.unit.text, hypotheses, weights)[0]
            word.text = get_text(word, word.best)
    return weights


def _fit_min_coverage(codec: TextCodec, examples: Iterable[_Example]) -> float:
    min_coverages = []
    for example in examples:
        if example.best.read_mass is not None:
            token_coverage = compute_token_coverage(example.best.read_mass, len(example.source_ids))
            words = compute_word_coverage(codec, example.source_ids, token_coverage)
            min_coverages.append(min((coverage for _, coverage in words), default=MAX_UNREAD_COVERAGE))
    return min(float(np.quantile(min_coverages or [0], UNREAD_WARNING_RATE)), MAX_UNREAD_COVERAGE)


def _is_right(output: str, references: Sequence[str]) -> bool:
    return compose_text(output).split() in map(str.split, references)


def _compute_quality(output: str, references: Sequence[str], is_word_level: bool) -> float:
    if is_word_level:
        return float(_is_right(output, references))
    from sacrebleu.metrics import CHRF

    return float(CHRF().sentence_score(compose_text(output), references).score) / 100


def fit_logistic_regression(
    features: np.ndarray, labels: np.ndarray, prior_weights: np.ndarray
) -> np.ndarray:
    """Return the most probable weights. Where the data says little, they stay close to `prior_weights`.

    Args:
        features: (examples, features), with a first column of ones.
        labels: From 0 to 1.
        prior_weights: The mean of a standard normal prior on the weights of the centered features.
    """
    means = np.concatenate(([0.0], features[:, 1:].mean(0)))
    centered, weights = features - means, np.zeros(len(prior_weights))
    for _ in range(NEWTON_STEPS):
        predictions = 0.5 + 0.5 * np.tanh(centered @ weights / 2)
        gradient = centered.T @ (predictions - labels) + weights - prior_weights
        hessian = (centered.T * predictions * (1 - predictions)) @ centered + np.eye(len(weights))
        weights -= np.linalg.solve(hessian, gradient)
    weights[0] -= weights @ means
    return weights
