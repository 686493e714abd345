import pytest
import torch

from treeheap import Config
from treeheap.errors import DivergenceError
from treeheap.training.optimizer import Optimizer, fit_module, orthogonalize


@pytest.mark.parametrize("shape", [(3, 8, 20), (3, 20, 8)])
def test_orthogonalize_gives_singular_values_near_one(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalize(torch.randn(shape)).float())
    assert 0.4 < values.min() <= values.max() < 1.5


def test_fit_module_fits_a_linear_map():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 4), torch.randn(64, 4)
    curve = fit_module(layer, lambda _: (layer(x) - x - 1).square().mean(), 300, Config(learning_rate=0.1))
    assert curve[-1] < 0.01 * curve[0]


def test_step_with_nan_loss_raises_and_changes_no_weight():
    layer = torch.nn.Linear(2, 2)
    before = layer.weight.clone()
    with pytest.raises(DivergenceError, match="lower `learning_rate`"):
        Optimizer(layer, Config()).step(layer(torch.ones(2)).sum() * torch.nan, 0.5)
    assert layer.weight.equal(before)


def test_optimizer_state_is_keyed_by_parameter_name():
    module = torch.nn.ModuleDict({"table": torch.nn.Embedding(3, 2), "layer": torch.nn.Linear(2, 2)})
    adamw_keys = {
        f"{name}.{kind}"
        for name in ("table.weight", "layer.bias")
        for kind in ("exp_avg", "exp_avg_sq", "step")
    }
    assert Optimizer(module, Config()).state.keys() == {"layer.weight.momentum", *adamw_keys}
