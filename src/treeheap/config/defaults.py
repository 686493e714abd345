"""The default settings that depend on the corpus and on the training budget."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from treeheap.config.schema import BASE_LEARNING_RATE, BASE_WEIGHT_DECAY, MAX_NEIGHBOR_ENTRIES, MODELS, Config

DEFAULT_MINUTES = 20  # the budget that sets the default epoch count
CPU_TOKENS_PER_MINUTE = 1e6  # target tokens, on two cores in bfloat16
FLOAT32_SPEED = 0.45  # relative to bfloat16
THREAD_SCALING_EXPONENT = 0.6  # a second thread adds about half
GPU_TOKENS_PER_MINUTE = 1e7
MAX_SMALL_VOCABULARY = 500
SHORT_SCHEDULE_TOKENS = 5e6
SMALL_LEXICON_TOKENS = 40_000  # a few thousand words
LARGE_LEXICON_TOKENS = 300_000  # tens of thousands of words
MIN_NEIGHBOR_TOKENS = 800_000  # about 100,000 words; with a third of that, neighbors lose accuracy
SMALL_LEXICON_BUDGET = 1.3e6  # tokens; about two minutes on two cores
MIN_LEXICON_EPOCHS = 36  # as far as a short schedule allows; with fewer, irregular forms are not memorized
MAX_SUBSTITUTION_PAIRS = 5000  # more have enough stems, and substitution erases the cues to irregular forms
LARGE_TABLE_EPOCHS, MAX_LARGE_TABLE_BUDGET = 72, 12e6  # tokens; its stems take that long to memorize
MAX_NGRAM_EPOCHS_WITHOUT_DROPOUT = 3  # after that, the table overfits
FLAT_FRACTION = 0.85
MIN_FLAT_SCHEDULE_STEPS = 400  # which leaves 60 steps to train the tree
MAX_FLAT_SCHEDULE_EPOCHS = 25  # with more, a model may overfit before its tree is trained


@dataclass(frozen=True)
class CorpusSize:
    """The properties of a tokenized training set that determine the defaults."""

    target_tokens: int
    target_vocab_size: int
    source_tokens: int = 0
    pair_count: int = 0
    is_word_level: bool = False
    copy_fraction: float = 0.0  # of target tokens that occur in their source
    has_features: bool = False

    @property
    def has_small_vocabulary(self) -> bool:
        return self.target_vocab_size <= MAX_SMALL_VOCABULARY

    @property
    def is_copy_task(self) -> bool:
        return self.copy_fraction >= 0.5

    @property
    def is_lexicon(self) -> bool:
        """Whether the pairs are words in a small alphabet, as in pronunciation and inflection."""
        return self.is_word_level and self.has_small_vocabulary

    @property
    def is_large_table(self) -> bool:
        """Whether it is an inflection table with too many forms for substitution."""
        return self.is_lexicon and self.has_features and self.pair_count > MAX_SUBSTITUTION_PAIRS


class Hardware(NamedTuple):
    """What training runs on."""

    uses_gpu: bool = False
    thread_count: int = 2
    uses_bfloat16: bool = True

    def estimate_tokens_per_minute(self) -> float:
        """Return the target tokens that a model of the default width trains on in a minute."""
        if self.uses_gpu:
            return GPU_TOKENS_PER_MINUTE
        speed = (min(self.thread_count, 8) / 2) ** THREAD_SCALING_EXPONENT
        return CPU_TOKENS_PER_MINUTE * speed * (1 if self.uses_bfloat16 else FLOAT32_SPEED)


def resolve_defaults(config: Config, corpus: CorpusSize, hardware: Hardware | None = None) -> Config:
    """Replace each setting that is None with its default for this corpus.

    Args:
        config: The requested settings. For an ensemble, `minutes` is the time of one member.
        corpus: The size of the training set.
        hardware: Converts `minutes` to tokens. Without `minutes`, all CPUs get the same defaults.

    Returns:
        A config from which a model can be built. `epochs` stays None if `minutes` is set.
    """
    hardware = hardware or Hardware()
    uses_gpu = hardware.uses_gpu
    if config.minutes:
        token_budget = config.minutes * hardware.estimate_tokens_per_minute()
    elif corpus.is_lexicon:
        token_budget = _select_lexicon_budget(corpus)
    else:
        token_budget = DEFAULT_MINUTES * Hardware(uses_gpu).estimate_tokens_per_minute()
    epochs = _estimate_epochs(config, corpus, token_budget / corpus.target_tokens)
    dim = config.dim or _select_dim(config, corpus, token_budget, epochs, uses_gpu)
    consistency = _select_consistency(config, corpus, epochs)
    ngram_buckets = _select_ngram_buckets(config, corpus, epochs)
    batch_tokens = config.batch_tokens or _select_batch_tokens(corpus, dim, uses_gpu)
    # On a short schedule, n-gram embeddings and more steps gain more than further layers do.
    is_shallow = ngram_buckets and config.ngram_buckets != 0 and token_budget <= SHORT_SCHEDULE_TOKENS
    defaults: dict[str, Any] = {
        "dim": dim,
        "feed_forward": _select_feed_forward(dim),
        "encoder_layers": 2 if is_shallow else 3,
        "decoder_layers": 1 if is_shallow else 2,
        "encoder_recurrence": corpus.is_word_level,
        "ngram_buckets": ngram_buckets,
        "neighbor_entries": _select_neighbor_entries(config, corpus),
        "epochs": None if config.minutes else round(epochs),
        "batch_tokens": batch_tokens,
        "flat_fraction": _select_flat_fraction(config, corpus, epochs, batch_tokens),
        "learning_rate": BASE_LEARNING_RATE,
        "weight_decay": BASE_WEIGHT_DECAY,
        "dropout": round(_select_dropout(corpus, epochs, consistency), 2),
        "piece_dropout": 0.08 if consistency else 0.0,
        "ngram_dropout": 0.5 if ngram_buckets and epochs > MAX_NGRAM_EPOCHS_WITHOUT_DROPOUT else 0.0,
        "substitution": _select_substitution(corpus, epochs),
        "consistency": consistency,
        "label_smoothing": 0.25 if _would_overfit_lexicon(corpus, epochs) else 0.1,
    }
    return replace(config, **{key: value for key, value in defaults.items() if getattr(config, key) is None})


def _select_lexicon_budget(corpus: CorpusSize) -> float:
    """Return the target tokens to train on. For a large corpus, they grow with its square root."""
    mean_tokens = (corpus.target_tokens + (corpus.source_tokens or corpus.target_tokens)) / 2
    growth = math.sqrt(max(mean_tokens / SMALL_LEXICON_TOKENS, 1))
    budget = min(SMALL_LEXICON_BUDGET * growth, DEFAULT_MINUTES * CPU_TOKENS_PER_MINUTE)
    budget = max(budget, min(MIN_LEXICON_EPOCHS * mean_tokens, SHORT_SCHEDULE_TOKENS))
    if corpus.is_large_table:
        budget = max(budget, min(LARGE_TABLE_EPOCHS * mean_tokens, MAX_LARGE_TABLE_BUDGET))
    return budget * corpus.target_tokens / mean_tokens  # source tokens take as much time as target tokens


def _would_overfit_lexicon(corpus: CorpusSize, epochs: float) -> bool:
    """Stronger regularization costs accuracy with fewer epochs, and on a task that copies."""
    return corpus.is_lexicon and epochs >= 30 and not corpus.is_copy_task


def _select_ngram_buckets(config: Config, corpus: CorpusSize, epochs: float) -> int:
    """N-gram embeddings help a model that is too briefly trained to memorize, and otherwise overfit."""
    is_undertrained = corpus.is_lexicon and corpus.source_tokens >= LARGE_LEXICON_TOKENS and epochs <= 10
    return 32_768 if is_undertrained and config.model in MODELS else 0


def _select_neighbor_entries(config: Config, corpus: CorpusSize) -> int:
    """In a large lexicon, most words have a neighbor that shares their stem or their ending."""
    is_large = corpus.is_lexicon and corpus.source_tokens >= MIN_NEIGHBOR_TOKENS and not corpus.has_features
    is_supported = config.lexicon and config.model in MODELS
    return min(corpus.pair_count, MAX_NEIGHBOR_ENTRIES) if is_large and is_supported else 0


def _select_substitution(corpus: CorpusSize, epochs: float) -> float:
    would_memorize_stems = corpus.is_lexicon and corpus.is_copy_task and epochs >= 20
    return 0.25 if would_memorize_stems and corpus.pair_count <= MAX_SUBSTITUTION_PAIRS else 0.0


def _estimate_epochs(config: Config, corpus: CorpusSize, epochs_in_budget: float) -> float:
    if config.epochs:
        return config.epochs
    if config.minutes:
        return epochs_in_budget
    return min(max(epochs_in_budget, 2), 200 if corpus.is_lexicon else 40)


def _select_dim(
    config: Config, corpus: CorpusSize, token_budget: float, epochs: float, uses_gpu: bool
) -> int:
    if corpus.has_small_vocabulary and token_budget <= SHORT_SCHEDULE_TOKENS:
        dim = 64  # on a small budget, more steps gain more than a wider model
    elif corpus.target_tokens < 3e6 or epochs * corpus.target_tokens < 1e8:
        dim = 128
    elif corpus.target_tokens < 5e7 or not uses_gpu:
        dim = 256
    else:
        dim = 512
    multiple = 2 * config.heads
    return math.ceil(dim / multiple) * multiple


def _select_feed_forward(dim: int) -> int:
    if dim == 64:
        return 3 * dim
    return 2 * dim if dim <= 128 else 4 * dim


def _select_batch_tokens(corpus: CorpusSize, dim: int, uses_gpu: bool) -> int:
    if corpus.is_lexicon:
        return min(max(corpus.target_tokens // 16, 128), 1024 if dim <= 64 else 2048)
    if dim <= 128:
        max_tokens = 2048
    elif uses_gpu:
        max_tokens = 8192
    else:
        max_tokens = 4096
    return min(max(corpus.target_tokens // 100, 128), max_tokens)


def _select_flat_fraction(config: Config, corpus: CorpusSize, epochs: float, batch_tokens: int) -> float:
    """A flat phase pays where steps limit the quality. It is off where a setting or task needs the tree."""
    tree_keys = ("model", "read", "fold", "match", "location_prior", "repair", "patience")
    if any(getattr(config, key) != getattr(Config, key) for key in tree_keys):
        return 0.0
    has_subword_sentences = not (corpus.has_small_vocabulary or corpus.is_word_level)
    if not (corpus.is_large_table or (has_subword_sentences and epochs <= MAX_FLAT_SCHEDULE_EPOCHS)):
        return 0.0
    return FLAT_FRACTION if epochs * corpus.target_tokens / batch_tokens >= MIN_FLAT_SCHEDULE_STEPS else 0.0


def _select_consistency(config: Config, corpus: CorpusSize, epochs: float) -> float:
    """The consistency loss doubles the time of a step, so it is only used where more epochs would overfit."""
    if config.consistency is not None:
        return config.consistency
    # Under a time limit it halves the epochs, and otherwise doubles the time.
    min_epochs = 25 if config.minutes and not config.epochs else 60
    would_overfit = epochs >= min_epochs and not corpus.has_small_vocabulary and config.dropout is None
    return 2.0 if would_overfit else 0.0


def _select_dropout(corpus: CorpusSize, epochs: float, consistency: float) -> float:
    """Overfitting grows with the epoch count, and starts sooner with a large vocabulary."""
    if _would_overfit_lexicon(corpus, epochs):
        max_dropout, epochs_without_dropout = 0.25, 4
    elif corpus.is_large_table and epochs > MIN_LEXICON_EPOCHS:
        max_dropout, epochs_without_dropout = 0.2, 6
    elif corpus.is_lexicon and corpus.is_copy_task:
        max_dropout, epochs_without_dropout = 0.15, 12
    elif corpus.has_small_vocabulary:
        max_dropout, epochs_without_dropout = 0.15, 8
    else:
        max_dropout, epochs_without_dropout = 0.3, 2
    if consistency:
        return min(max_dropout, max(0.1, 0.06 * math.log2(epochs / 40)))
    return min(max_dropout, max(0.0, 0.06 * math.log2(epochs / epochs_without_dropout)))
