"""From a corpus to a text profile, a tokenizer, and tokenized training and validation pairs."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, compress, starmap

import numpy as np
from tqdm import tqdm

from treeheap.config.defaults import CorpusSize
from treeheap.config.schema import Config
from treeheap.data.augmentation import augment_pairs, list_unmasked_pairs
from treeheap.data.batching import TokenizedDataset
from treeheap.data.cache import CorpusCache
from treeheap.data.corpus import Pair
from treeheap.data.profiles import adapt_profile
from treeheap.data.repeats import select_representative_pairs
from treeheap.data.split import hash_source, report_overlap, select_validation_pairs
from treeheap.data.tokenizer import (
    FIRST_BYTE,
    FIRST_TOKEN,
    Tokenizer,
    learn_tokenizer,
    resolve_kinds,
    supports_placeholders,
)
from treeheap.errors import TreeheapError
from treeheap.runs.records import HELD_OUT, CorpusStatistics
from treeheap.runs.run import LEXICON, TEXT_PROFILE, TOKENIZER, Run
from treeheap.runs.text import load_lexicon, load_pipeline
from treeheap.text.features import split_features
from treeheap.text.learning import learn_profile, merge_profiles
from treeheap.text.lexicon import Lexicon
from treeheap.text.pipeline import TextPipeline
from treeheap.text.tasks import detect_task
from treeheap.text.words import WordProcessor

logger = logging.getLogger(__name__)

MAX_RAW_VALID_PAIRS = 1000
MAX_RAW_VALID_CHARACTERS = 40_000


@dataclass(frozen=True)
class PreparedData:
    """What training needs from a corpus.

    Attributes:
        tokenizer: The tokenizer, new or inherited.
        pipeline: The text processing that the pairs went through.
        train: The training pairs, followed by the augmented ones.
        valid: The validation pairs.
        valid_pairs: A bounded sample of the validation pairs, as the corpus has them.
        source_hashes: The hash of each distinct training source.
        corpus: The statistics to record in the run.
        size: The statistics that defaults depend on.
        files: The contents of the run files that follow from the corpus, by name.
        description: One line for the user on the tokenizer and the stored entries.
    """

    tokenizer: Tokenizer
    pipeline: TextPipeline
    train: TokenizedDataset
    valid: TokenizedDataset
    valid_pairs: list[Pair]
    source_hashes: np.ndarray
    corpus: CorpusStatistics
    size: CorpusSize
    files: dict[str, bytes]
    description: str


def prepare_data(
    train_cache: CorpusCache,
    valid_cache: CorpusCache | None,
    config: Config,
    base_run: Run | None,
    *,
    is_resumed: bool = False,
    lexicon_cache: CorpusCache | None = None,
    inherits_lexicon: bool = True,
) -> PreparedData:
    """Split, preprocess, augment and tokenize a corpus. The result depends on the arguments alone.

    Args:
        train_cache: The training corpus.
        valid_cache: The validation corpus, or None to hold out a part of `train_cache`.
        config: Supplies `tokenizer`, `vocab_size`, `max_length`, `placeholders`, `lexicon` and the languages.
        base_run: The run that is resumed, fine-tuned or distilled, if its tokenizer is reused.
        is_resumed: Whether `base_run` is resumed.
        lexicon_cache: The pairs that a word-level run stores as entries, if not those of `train_cache`.
        inherits_lexicon: Whether it also stores the entries of `base_run`.

    Returns:
        The prepared data.

    Raises:
        TreeheapError: No pair can be held out; all pairs of a split exceed `max_length`; or only some of the
            corpora and `base_run` have features.
        OutputError: The temporary directory is full.
    """
    _check_features(train_cache, valid_cache, base_run)
    has_same_corpus = base_run is not None and base_run.corpus.train_hash == train_cache.sha256
    # An unfinished format-1 run continues on the pairs that it started with: all of them, as they stand.
    is_verbatim = is_resumed and base_run is not None and TEXT_PROFILE not in base_run.files
    train_mask, valid_mask = split_corpus(train_cache, valid_cache is None, keeps_repeats=is_verbatim)
    source_hashes = np.unique(train_cache.source_hashes[train_mask])
    if valid_cache is not None:
        report_overlap(valid_cache.source_hashes, source_hashes, "validation")

    sample = list(zip(*train_cache.sample_texts(train_mask), strict=True))
    if base_run and has_same_corpus:
        tokenizer, pipeline = base_run.tokenizer, load_pipeline(base_run)
        prepared_sample = list(starmap(pipeline.prepare_pair, sample))
    else:
        tokenizer, pipeline, prepared_sample = _learn_text_processing(sample, train_cache, config, base_run)
    prepared_by_pair = dict(zip(sample, prepared_sample, strict=True))

    def tokenize(pairs: Iterable[Pair], extra_pairs: Iterable[Pair] = ()) -> TokenizedDataset:
        if not is_verbatim:
            pairs = (prepared_by_pair.get(pair) or pipeline.prepare_pair(*pair) for pair in pairs)
        return TokenizedDataset.from_pairs(tokenizer, chain(pairs, extra_pairs))

    def read_valid_pairs() -> Iterable[Pair]:
        return train_cache.read_pairs(valid_mask) if valid_cache is None else valid_cache.read_pairs()

    pair_count = int(train_mask.sum())
    extra_pairs = []
    if config.placeholders and pipeline.profile.level == "sentence" and not is_verbatim:
        extra_pairs = augment_pairs(prepared_sample, pair_count, tokenizer, pipeline.profile)
        extra_pairs += list_unmasked_pairs(prepared_by_pair, pipeline, pair_count)
    progress = tqdm(
        train_cache.read_pairs(train_mask), "Tokenizing", pair_count, leave=False, disable=None, delay=2
    )
    train = tokenize(progress, extra_pairs)
    real = _drop_long_pairs(train.select(np.arange(pair_count)), config.max_length, "training")
    train = train.select(train.lengths.max(1) <= config.max_length + 1)
    valid = _drop_long_pairs(tokenize(read_valid_pairs()), config.max_length, "validation")
    if base_run:
        _report_byte_fallback(train)

    files = {TOKENIZER: tokenizer.to_bytes(), TEXT_PROFILE: pipeline.profile.to_bytes()}
    lexicon = None
    if config.lexicon and pipeline.profile.is_word_level:
        lexicon = _build_lexicon(
            lexicon_cache or train_cache, pipeline, base_run if inherits_lexicon else None
        )
        files[LEXICON] = lexicon.to_bytes()
    size = CorpusSize(
        target_tokens=int(train.lengths[:, 1].sum()),
        target_vocab_size=tokenizer.target_size,
        source_tokens=int(train.lengths[:, 0].sum()),
        pair_count=len(np.unique(train_cache.pair_ids[train_mask])),
        is_word_level=pipeline.profile.is_word_level,
        copy_fraction=_compute_copy_fraction(real),
        has_features=train_cache.has_features,
    )
    repeat_count = len(train_cache) - pair_count - int(valid_mask.sum())
    return PreparedData(
        tokenizer=tokenizer,
        pipeline=pipeline,
        train=train,
        valid=valid,
        valid_pairs=_sample_valid_pairs(read_valid_pairs(), source_hashes),
        source_hashes=source_hashes,
        corpus=_compute_statistics(real, valid, train_cache, valid_cache, base_run),
        size=size,
        files=files,
        description=_describe_data(tokenizer, lexicon, repeat_count, len(train) - len(real)),
    )


def _check_features(train_cache: CorpusCache, valid_cache: CorpusCache | None, base_run: Run | None) -> None:
    def describe(has_features: bool) -> str:
        return "has feature tags" if has_features else "has no feature tags"

    others = {"`valid`": valid_cache.has_features} if valid_cache is not None else {}
    if base_run:
        others[f"the run {base_run.directory}"] = base_run.tokenizer.source.pre_tokenizer.has_features
    for name, has_features in others.items():
        if has_features != train_cache.has_features:
            raise TreeheapError(
                f"the training corpus {describe(train_cache.has_features)}, but {name} "
                f"{describe(has_features)}; give tags for both, or for neither"
            )


def split_corpus(cache: CorpusCache, holds_out: bool, keeps_repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the training pairs and of the held-out pairs."""
    if keeps_repeats:
        mask = np.ones(len(cache), bool)
    else:
        mask = select_representative_pairs(cache.source_ids, cache.pair_ids)
    valid_mask = np.zeros(len(cache), bool)
    if holds_out:
        valid_mask[mask] = select_validation_pairs(cache.source_hashes[mask])
    return mask & ~valid_mask, valid_mask


def _learn_text_processing(
    sample: list[Pair], cache: CorpusCache, config: Config, parent: Run | None
) -> tuple[Tokenizer, TextPipeline, list[Pair]]:
    """Return the tokenizer, the pipeline, and `sample` as that pipeline prepares it."""
    sources, targets = zip(*sample, strict=True)
    has_features = cache.has_features
    task = detect_task(
        [split_features(s)[0] for s in sources] if has_features else sources, targets, has_features
    )
    if parent:
        kinds = parent.tokenizer.source.pre_tokenizer.kind, parent.tokenizer.target.pre_tokenizer.kind
    else:
        kinds = resolve_kinds(config.tokenizer, task)
    if kinds[0] == "symbols" and task.source_kind != "symbols":
        task = replace(task, source_kind="symbols", level="word" if task.level == "word" else "sequence")
    profile = learn_profile(
        sources,
        targets,
        task,
        has_features=has_features,
        source_language=config.source_language or cache.languages[0],
        target_language=config.target_language or cache.languages[1],
    )
    if parent:
        profile = merge_profiles(load_pipeline(parent).profile, profile)
        pipeline = TextPipeline(adapt_profile(profile, parent.tokenizer))
        return parent.tokenizer, pipeline, list(starmap(pipeline.prepare_pair, sample))
    has_placeholders = (
        config.placeholders and task.level == "sentence" and supports_placeholders(*kinds, config.vocab_size)
    )
    is_decomposed = task.decomposes_source and kinds[0] == "chars"
    pipeline = TextPipeline(replace(profile, has_placeholders=has_placeholders, is_decomposed=is_decomposed))
    prepared_sample = list(starmap(pipeline.prepare_pair, sample))
    sources, targets = zip(*prepared_sample, strict=True)
    tokenizer = learn_tokenizer(
        sources,
        targets,
        config.tokenizer,
        config.vocab_size,
        task=task,
        has_features=has_features,
        placeholders=has_placeholders,
    )
    return tokenizer, TextPipeline(adapt_profile(profile, tokenizer)), prepared_sample


def _build_lexicon(cache: CorpusCache, pipeline: TextPipeline, base_run: Run | None) -> Lexicon:
    """Collect every pair of the corpus, held out or not. It overrides the entries that `base_run` has."""
    processor = WordProcessor(pipeline.profile)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for source, target in cache.read_pairs():
        counts[processor.get_lexicon_key(source)][target] += 1
    inherited = load_lexicon(base_run) if base_run else None
    return Lexicon.from_counts((inherited.to_counts() if inherited else {}) | counts)


def _sample_valid_pairs(pairs: Iterable[Pair], training_hashes: np.ndarray) -> list[Pair]:
    """Draw pairs at random until MAX_RAW_VALID_PAIRS or MAX_RAW_VALID_CHARACTERS of sources are reached.

    Pairs whose source is in `training_hashes` are drawn only if there is no other.
    """
    candidates = list(pairs)
    hashes = np.array([hash_source(source) for source, _ in candidates], np.uint64)
    candidates = list(compress(candidates, ~np.isin(hashes, training_hashes))) or candidates
    indices = np.random.default_rng(0).permutation(len(candidates))[:MAX_RAW_VALID_PAIRS]
    lengths = np.array([len(candidates[index][0]) for index in indices])
    return [
        candidates[index] for index in sorted(indices[lengths.cumsum() - lengths < MAX_RAW_VALID_CHARACTERS])
    ]


def _compute_copy_fraction(dataset: TokenizedDataset) -> float:
    """Estimate the fraction of target tokens, without EOS, that occur in their source."""
    copied_count = token_count = 0
    step = len(dataset) // 2000 + 1
    for starts, lengths in zip(dataset.starts[::step], dataset.lengths[::step], strict=True):
        source, target = (
            dataset.ids[start : start + n - 1].tolist() for start, n in zip(starts, lengths, strict=True)
        )
        copied_count += sum(map(set(source).__contains__, target))
        token_count += len(target)
    return copied_count / max(token_count, 1)


def _compute_statistics(
    train: TokenizedDataset,
    valid: TokenizedDataset,
    train_cache: CorpusCache,
    valid_cache: CorpusCache | None,
    base_run: Run | None,
) -> CorpusStatistics:
    max_source_length, max_target_length = train.lengths.max(0)
    source_token_count, target_token_count = train.lengths.sum(0)
    source_case = train_cache.source_case
    if base_run:  # the model has also been trained on that run's corpus
        max_source_length = max(max_source_length, base_run.corpus.longest_source)
        max_target_length = max(max_target_length, base_run.corpus.longest_target)
        if source_case != base_run.corpus.source_case:
            source_case = "mixed"
    return CorpusStatistics(
        train_hash=train_cache.sha256,
        valid_hash=HELD_OUT if valid_cache is None else valid_cache.sha256,
        pairs=len(train),
        valid_pairs=len(valid),
        longest_source=int(max_source_length),
        longest_target=int(max_target_length),
        length_ratio=float(target_token_count / source_token_count),
        source_case=source_case,
    )


def _describe_data(tokenizer: Tokenizer, lexicon: Lexicon | None, repeat_count: int, extra_count: int) -> str:
    kinds = []
    for side in (tokenizer.source.pre_tokenizer, tokenizer.target.pre_tokenizer):
        decomposition = " (decomposed)" if side.decomposes else ""
        features = " with feature tags" if side.has_features else ""
        kinds.append(side.kind + decomposition + features)
    sentences = [f"Tokenizer: {kinds[0]} for sources, {kinds[1]} for targets."]
    if repeat_count:
        sentences.append(f"Left out {repeat_count:,} repeated or outvoted pairs.")
    if extra_count:
        sentences.append(f"Added {extra_count:,} pairs with placeholders, single words and fragments.")
    if lexicon is not None:
        sentences.append(
            f"The run stores the corpus's {len(lexicon):,} entries and answers those words from them; "
            "pass `lexicon=False` to store none."
        )
    return " ".join(sentences)


def _report_byte_fallback(dataset: TokenizedDataset) -> None:
    byte_count = np.count_nonzero((dataset.ids >= FIRST_BYTE) & (dataset.ids < FIRST_TOKEN))
    if (byte_fraction := byte_count / len(dataset.ids)) > 0.2:
        logger.warning(
            f"{byte_fraction:.0%} of the tokens are single bytes; a new tokenizer would fit better"
        )


def _drop_long_pairs(dataset: TokenizedDataset, max_length: int, name: str) -> TokenizedDataset:
    mask = dataset.lengths.max(1) <= max_length + 1  # EOS does not count
    reason = f"a side of over {max_length:,} tokens; split them, or raise `max_length`"
    if not mask.any():
        raise TreeheapError(f"all the {name} pairs have {reason}")
    if not mask.all():
        logger.warning(f"dropped {(~mask).sum():,} of {len(dataset):,} {name} pairs with {reason}")
    return dataset.select(mask)
