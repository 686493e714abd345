"""The settings of a training run, with their static defaults and valid ranges."""

import re
from dataclasses import dataclass, fields
from typing import Annotated, Literal

from msgspec import Meta

from treeheap.config.conversion import convert_field
from treeheap.errors import ConfigError, format_unknown_name

BASELINES = ("transformer", "gru")
MODELS = ("treeheap", *BASELINES)
READS = ("recursive", "root", "leaves")
MAX_PARAMETERS = 1_000_000_000
MAX_LAYERS = 64
MAX_NEIGHBOR_ENTRIES = 1_000_000
BASE_LEARNING_RATE, BASE_WEIGHT_DECAY = 0.012, 0.05  # also for modules that are fitted without a corpus
DEFAULT_BEAM, MAX_BEAM = 5, 256
DEFAULT_BATCH_SIZE = 64  # lines decoded together

# The settings that a fine-tuned run inherits from its parent and may not change.
ARCHITECTURE_KEYS = (
    "model",
    "read",
    "fold",
    "match",
    "location_prior",
    "absolute_positions",
    "encoder_recurrence",
    "ngram_buckets",
    "neighbor_entries",
    "dim",
    "feed_forward",
    "heads",
    "encoder_layers",
    "decoder_layers",
    "ensemble",
    "tokenizer",
    "vocab_size",
)

_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,6}")

Fraction = Annotated[float, Meta(ge=0, le=0.9)]
LossWeight = Annotated[float, Meta(ge=0, le=100)]


@dataclass(frozen=True)
class Config:
    """The keys of a config file and the keywords of `treeheap.train`; docs/training.md describes each.

    `resolve_defaults` replaces None with a value that depends on the corpus.

    Raises:
        ConfigError: A value has the wrong type, is out of range, or conflicts with another.
    """

    # Architecture
    model: str = "treeheap"
    read: str = "recursive"
    fold: str = "lifting"
    match: Annotated[float, Meta(ge=0, le=1)] = 1.0
    location_prior: bool = True
    absolute_positions: bool = False
    encoder_recurrence: bool | None = None
    ngram_buckets: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    neighbor_entries: Annotated[int, Meta(ge=0, le=MAX_NEIGHBOR_ENTRIES)] | None = None
    dim: Annotated[int, Meta(ge=8, le=4096)] | None = None
    feed_forward: Annotated[int, Meta(ge=1, le=32_768)] | None = None
    heads: Annotated[int, Meta(ge=1, le=64)] = 4
    encoder_layers: Annotated[int, Meta(ge=0, le=MAX_LAYERS)] | None = None
    decoder_layers: Annotated[int, Meta(ge=1, le=MAX_LAYERS)] | None = None
    ensemble: Annotated[int, Meta(ge=1, le=32)] = 1

    # Text
    tokenizer: str = "auto"
    vocab_size: Annotated[int, Meta(ge=270, le=250_000)] | None = None
    max_length: Annotated[int, Meta(ge=1, le=4096)] = 2048
    source_language: str | None = None
    target_language: str | None = None
    lexicon: bool = True
    placeholders: bool = True

    # Schedule
    epochs: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    minutes: Annotated[float, Meta(ge=0.001, le=1_000_000)] | None = None
    batch_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    learning_rate: Annotated[float, Meta(ge=1e-9, le=1_000_000_000)] | None = None
    warmup: Fraction = 0.06
    flat_fraction: Fraction | None = None
    patience: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None  # None decays the rate before stopping
    keep_best: Literal["score", "nll"] = "score"
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 1

    # Regularization and auxiliary losses
    weight_decay: Annotated[float, Meta(ge=0, le=10)] | None = None
    dropout: Fraction | None = None
    piece_dropout: Fraction | None = None
    ngram_dropout: Fraction | None = None
    substitution: Fraction | None = None
    consistency: LossWeight | None = None
    label_smoothing: Fraction | None = None
    repair: LossWeight = 0.0

    # Decoding
    beam: Annotated[int, Meta(ge=1, le=MAX_BEAM)] = DEFAULT_BEAM  # used where a call gives no `beam`

    def __post_init__(self) -> None:
        for field in fields(self):
            convert_field(Config, field.name, getattr(self, field.name), "Config")
        if self.read not in READS:
            raise ConfigError(format_unknown_name("read", self.read, READS))
        for key in ("source_language", "target_language"):
            code = getattr(self, key)
            if code is not None and not _LANGUAGE_CODE.fullmatch(code):
                raise ConfigError(f"`{key}` is {code!r:.80}; it must be a language code such as en or pt-BR")
        has_tree_settings = (self.read, self.fold) != (Config.read, Config.fold) or 0 < self.match < 1
        if self.model in BASELINES and has_tree_settings:
            raise ConfigError(f"the {self.model} model has no tree; omit `read`, `fold` and `match`")
        if self.flat_fraction and (self.model, self.read) != (Config.model, Config.read):
            raise ConfigError(
                f"`flat_fraction` needs `model` {Config.model} and `read` {Config.read}; omit it"
            )
        if self.neighbor_entries and not self.lexicon:
            raise ConfigError(
                f"`lexicon` is false, but `neighbor_entries` is {self.neighbor_entries}, set or inherited, "
                "which stores training words in the network; train a network with `neighbor_entries` 0"
            )
        if self.dim is not None and self.dim % (2 * self.heads):
            raise ConfigError(f"`dim` is {self.dim}; it must be a multiple of 2 * `heads` = {2 * self.heads}")


def get_max_source_tokens(config: Config) -> int:
    """Return the token limit of a source. It is lower for a Transformer, whose memory use is quadratic."""
    return 4096 if config.model == "transformer" else 16_384
