import pytest

from treeheap import Config
from treeheap.errors import ConfigError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 4}, "dim must be an integer from 8 to 4,096, not 4"),
        ({"dim": 20}, r"multiple of 2 \* `heads` = 8"),
        ({"epochs": True}, "epochs must be an integer"),
        ({"minutes": float("inf")}, "minutes must be a number from 0.001"),
        ({"source_language": "English"}, "language code such as en"),
        ({"read": "leafs"}, "did you mean 'leaves'"),
        ({"model": "gru", "fold": "mean"}, "has no tree"),
    ],
)
def test_config_rejects_invalid_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        Config(**settings)


@pytest.mark.parametrize("model", ["transformer", "gru"])
@pytest.mark.parametrize("match", [0, 1])
def test_baselines_accept_the_current_and_the_format_1_default_of_match(model, match):
    assert Config(model=model, match=match).match == match
