import pytest

from treeheap.config.schema import Config
from treeheap.errors import TreeheapError
from treeheap.evidence.auditing.interventions import get_builtin_interventions
from treeheap.evidence.auditing.registry import (
    Condition,
    Measure,
    ModelTraits,
    get_unsupported_reason,
    list_intervention_conditions,
    parse_measure,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nll", Measure("nll")),
        ("kl.details_zero_12.random", Measure("kl", Condition("details_zero", 12, is_control=True))),
        ("visited.walk_4", Measure("visited", Condition("walk", 4))),
        ("nll.noise_2", Measure("nll", Condition("noise_2"))),
        ("nll.wrong_address", Measure("nll", Condition("wrong_address"))),
        ("repair_mse.wrong_address", Measure("repair_mse", variant="wrong_address")),
        ("stop_mass.3", Measure("stop_mass", variant="3")),
    ],
)
def test_parse_measure_inverts_the_name_property(name, expected):
    assert parse_measure(name, ["noise_2"]) == expected and expected.name == name


@pytest.mark.parametrize(
    "name", ["kl", "nll.", "nll.details_zero", "top_1.root_zero", "visited.noise", "stop_mass"]
)
def test_parse_measure_rejects_invalid_combinations(name):
    with pytest.raises(TreeheapError, match="unknown measure"):
        parse_measure(name, ["noise"])


def test_registry_lists_exactly_the_implemented_interventions():
    names = {condition.name for condition in list_intervention_conditions(3)}
    assert names == {"source_shuffle", *get_builtin_interventions(3)}


@pytest.mark.parametrize(
    ("settings", "name", "expected"),
    [
        ({}, "nll.walk_2", None),
        ({"model": "gru"}, "retrieval.bag_of_words", None),
        ({"model": "gru"}, "retrieval.root", "the model has no tree"),
        ({"read": "leaves"}, "stop_mass.0", "the decoder does not walk the tree"),
        ({"fold": "mean"}, "nll.root_zero", None),
        ({"fold": "mean", "read": "leaves"}, "nll.root_zero", "the fold is not reversible"),
    ],
)
def test_get_unsupported_reason_needs_only_a_config(settings, name, expected):
    assert (
        get_unsupported_reason(parse_measure(name), ModelTraits.from_config(Config(**settings))) == expected
    )
