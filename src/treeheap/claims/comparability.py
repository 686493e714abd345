"""Rejects a claim whose checks would compare arms in a way that makes the verdict meaningless."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

from treeheap.claims.spec import Claim, RawSettings
from treeheap.errors import ConfigError
from treeheap.evidence.auditing.registry import PER_TOKEN_QUANTITIES


def require_same_tokenizer(claim: Claim, tokenizer_ids: Mapping[str, set[Hashable]]) -> None:
    """Raise ConfigError if a check compares per-token measures across different tokenizers.

    Args:
        claim: A claim with arms.
        tokenizer_ids: For each arm, the values known so far that identify its tokenizers.
    """
    for check in claim.parsed_checks.values():
        split_names = (name.split(".") for name in check.measure_names)
        arms = sorted({arm for arm, quantity, *_ in split_names if quantity in PER_TOKEN_QUANTITIES})
        distinct_ids = {tokenizer_id for arm in arms for tokenizer_id in tokenizer_ids.get(arm, ())}
        if len(distinct_ids) > 1:
            raise ConfigError(
                f"{check.text!r} compares a per-token measure, such as NLL, across different tokenizers "
                f"(in {' and '.join(arms)}); use the same tokenizer and vocab_size in these arms, "
                "or compare bits_per_byte, bleu or chrf"
            )


def require_distinct_arms(claim: Claim, settings_by_arm: Mapping[str, RawSettings]) -> None:
    """Raise ConfigError if a check uses two arms with equal settings.

    That happens if one arm sets a key to its default value, possibly because the default has changed.

    Args:
        claim: A claim with arms.
        settings_by_arm: All settings other than `seed`, of each arm for which they are known.
    """
    for check in claim.parsed_checks.values():
        arms = sorted({name.partition(".")[0] for name in check.measure_names} & settings_by_arm.keys())
        for first, second in combinations(arms, 2):
            if settings_by_arm[first] == settings_by_arm[second]:
                keys = sorted(claim.arms[first].keys() ^ claim.arms[second].keys())
                defaults = ", ".join(f"{key} = {settings_by_arm[first].get(key)}" for key in keys)
                cause = f", since the default is {defaults}" if keys else ""
                raise ConfigError(
                    f"{check.text!r} compares the arms {first} and {second}, which have identical settings"
                    f"{cause}; set the key in which they should differ in both arms"
                )


def require_unchanged_defaults(arm: str, requested: RawSettings, recorded: Sequence[RawSettings]) -> None:
    """Raise ConfigError if the seeds of an arm are not all trained with the same settings.

    Args:
        arm: The arm's name.
        requested: The settings of its next run, other than `seed`. None depends on the corpus.
        recorded: The resolved settings of its measured runs.
    """
    for settings in recorded:
        expected = recorded[0] | {key: value for key, value in requested.items() if value is not None}
        if changed_keys := [key for key, value in expected.items() if settings.get(key) != value]:
            raise ConfigError(
                f"the defaults of {', '.join(changed_keys)} have changed since the first results of the arm "
                f"{arm}, so its seeds are not comparable; resume with the release and the device that "
                "measured those results, or use a new `out`"
            )
