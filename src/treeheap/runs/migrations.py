"""Upgrades a run's manifest to the current format, in memory and one version at a time.

A migration writes out every value that the old version left implicit, so that a change to a default
never changes a stored run.
"""

from collections.abc import Callable

from treeheap.storage.manifests import JsonObject

# The static defaults of format 1. Its first runs lack `piece_dropout` and `consistency`.
_FORMAT_1_DEFAULTS = {
    "model": "treeheap",
    "read": "recursive",
    "fold": "lifting",
    "match": 0.0,
    "heads": 4,
    "encoder_layers": 3,
    "decoder_layers": 2,
    "tokenizer": "auto",
    "max_length": 1024,
    "learning_rate": 0.012,
    "weight_decay": 0.05,
    "warmup": 0.06,
    "label_smoothing": 0.1,
    "repair": 0.04,
    "patience": 8,
    "seed": 1,
}

# The values of the newer settings that reproduce format 1's network and training.
_FORMAT_1_IMPLICIT_SETTINGS = {
    "piece_dropout": 0.0,
    "consistency": 0.0,
    "location_prior": False,
    "absolute_positions": True,
    "encoder_recurrence": False,
    "ngram_buckets": 0,
    "neighbor_entries": 0,
    "ensemble": 1,
    "source_language": None,
    "target_language": None,
    "lexicon": False,
    "placeholders": False,
    "ngram_dropout": 0.0,
    "substitution": 0.0,
    "flat_fraction": 0.0,
    "keep_best": "nll",
    "beam": 5,
}


def _migrate_1_to_2(manifest: JsonObject) -> JsonObject:
    progress = dict(manifest["progress"])
    progress["validations_since_best"] = progress.pop("stale")
    progress["loss_sums"] = progress.pop("sums")
    progress["kept_metrics"] = {} if progress["best_nll"] is None else {"valid_nll": progress["best_nll"]}
    # Format 1 stored the defaults among the requested settings; format 2 stores only explicit ones.
    requested = {
        key: value for key, value in manifest["requested"].items() if value != _FORMAT_1_DEFAULTS.get(key)
    }
    config = _FORMAT_1_IMPLICIT_SETTINGS | manifest["config"]
    return manifest | {"config": config, "requested": requested, "progress": progress}


# Keyed by the version that each migration reads.
MIGRATIONS: dict[int, Callable[[JsonObject], JsonObject]] = {1: _migrate_1_to_2}
CURRENT_VERSION = max(MIGRATIONS) + 1
