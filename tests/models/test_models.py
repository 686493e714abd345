from types import SimpleNamespace

import pytest
import torch

from treeheap import Config, TreeheapError
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.heap.addresses import compute_node_mask
from treeheap.heap.fold import Fold, unfold_down
from treeheap.models.base import Model, OutputProjection, ReadOptions
from treeheap.models.loading import build_model
from treeheap.models.registry import CustomClasses
from treeheap.models.teacher_forcing import run_teacher_forcing

FORMAT_1 = {"location_prior": False, "absolute_positions": True, "match": 0}
VARIANTS = [
    {},
    {"match": 0},
    {"match": 0.5, "encoder_recurrence": True, "ngram_buckets": 64, "neighbor_entries": 20},
    FORMAT_1,
    FORMAT_1 | {"match": 0.5, "repair": 0.04},
    {"read": "root"},
    {"read": "leaves"},
    {"model": "transformer", "ngram_buckets": 64},
    {"model": "gru"},
]
ENSEMBLES = [{"ensemble": 2}, {"ensemble": 2, "model": "transformer"}]
for_each_model = pytest.mark.parametrize("settings", VARIANTS + ENSEMBLES, ids=str)


def build_random_model(**settings):
    torch.manual_seed(0)
    config = resolve_defaults(Config(**{"dim": 16, "heads": 2, **settings}), CorpusSize(1000, 40))
    model = build_model(config, SimpleNamespace(vocab_size=50, target_size=40)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return model


def sample_ids(*shape):
    return torch.randint(2, 40, shape)


@for_each_model
@pytest.mark.parametrize("length", [1, 2, 3, 8, 9])
def test_output_is_independent_of_other_rows_and_padding(settings, length):
    model, source, target = build_random_model(**settings), sample_ids(3, 21), sample_ids(3, 6)
    source[0, length:] = 0
    unbatched = run_teacher_forcing(model, model.encode(source[:1, : max(length, 2)]), target[:1])
    torch.testing.assert_close(
        run_teacher_forcing(model, model.encode(source), target)[:1], unbatched, atol=1e-4, rtol=0
    )


@for_each_model
def test_stepwise_beams_match_teacher_forcing(settings):
    model, source, previous = build_random_model(**settings), sample_ids(2, 7), sample_ids(6, 5)
    copies = model.encode(source.repeat_interleave(3, 0))
    expected = model.step(copies, model.start(copies), previous)[0]
    shared, state = model.encode(source), model.start(copies)
    for step in range(5):
        hidden, state = model.step(shared, state, previous[:, step : step + 1])
        torch.testing.assert_close(hidden[:, 0], expected[:, step], atol=1e-4, rtol=0)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_bfloat16_gradient_is_finite_and_reaches_source(settings):
    model, source = build_random_model(**settings).train().requires_grad_(), sample_ids(4, 6) + 10
    source[:, 0] = 45
    with torch.autocast("cpu", torch.bfloat16):
        hidden, auxiliary_losses = model(source, sample_ids(4, 5))
    (hidden[..., 0].sum() + sum(auxiliary_losses.values())).backward()
    assert model.embedding.weight.grad.isfinite().all()
    assert model.embedding.weight.grad[45].abs().sum() > 0


@pytest.mark.parametrize("settings", VARIANTS[:5], ids=str)
@pytest.mark.parametrize("walk_width", [None, 2, 64])
def test_stop_mass_sums_to_one_over_unpadded_nodes(settings, walk_width):
    model, source, target = build_random_model(**settings), sample_ids(2, 19), sample_ids(2, 4)
    source[0, 5:] = 0
    masses = []
    hidden = run_teacher_forcing(model, model.encode(source), target, ReadOptions(walk_width, masses.append))
    for mass in masses:
        unpadded_mass = mass * compute_node_mask(source != 0)[:, None, None]
        torch.testing.assert_close(unpadded_mass.sum(-1), torch.ones(2, 2, 4))
    assert len(masses) == 2
    assert torch.allclose(hidden, run_teacher_forcing(model, model.encode(source), target), atol=1e-4) == (
        walk_width != 2
    )


def test_bounded_beams_match_bounded_teacher_forcing():
    model, source, previous = build_random_model(), sample_ids(2, 40), sample_ids(6, 5)
    options, copies = ReadOptions(walk_width=3), model.encode(source.repeat_interleave(3, 0))
    expected, _ = model.step_with_options(copies, model.start(copies), previous, options)
    shared, state = model.encode(source), model.start(copies)
    for step in range(5):
        hidden, state = model.step_with_options(shared, state, previous[:, step : step + 1], options)
        torch.testing.assert_close(hidden[:, 0], expected[:, step], atol=1e-4, rtol=0)


@pytest.mark.parametrize("settings", [{}, {"match": 0.5}, {"read": "leaves"}, FORMAT_1], ids=str)
def test_chunked_read_has_same_gradients_and_stores_no_quadratic_tensor(settings, monkeypatch):
    model = build_random_model(**settings).train().requires_grad_()
    source, previous = sample_ids(2, 90), sample_ids(2, 129)

    def run_backward():
        sizes = []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            loss = model(source, previous)[0][..., 0].mean()
        return torch.autograd.grad(loss, model.embedding.weight), max(sizes)

    expected, unchunked_size = run_backward()
    monkeypatch.setattr("treeheap.models.location.MAX_STORED_SCORES", 0)
    actual, chunked_size = run_backward()
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    assert chunked_size < 2 * 2 * 90 * 129 <= unchunked_size


def test_ensemble_predicts_geometric_mean_of_members():
    ensemble, source, target = build_random_model(ensemble=3), sample_ids(2, 7), sample_ids(2, 4)
    actual, *members = (
        model.compute_log_probs(run_teacher_forcing(model, model.encode(source), target))
        for model in (ensemble, *ensemble.members)
    )
    torch.testing.assert_close(actual, torch.stack(members).mean(0).log_softmax(-1))


def test_ensemble_heap_unfolds_and_projects_like_a_single_heap():
    ensemble, source = build_random_model(ensemble=2), sample_ids(2, 7)
    heap = ensemble.build_heap(source)
    unfolded = unfold_down(ensemble.fold, heap.root, heap.details, heap.mask)
    torch.testing.assert_close(ensemble.project_memory(unfolded), ensemble.encode(source), atol=1e-4, rtol=0)
    masses = []
    options = ReadOptions(attention_hook=masses.append)
    _, state = ensemble.step_with_options(
        memory := ensemble.encode(source), ensemble.start(memory), sample_ids(2, 3), options
    )
    assert [mass.shape for mass in masses] == [(2, 4, 3, 13)] * 2
    assert [state[index].shape for index in ensemble.get_mass_state_indices()] == [(2, 2, 13)] * 4


def test_output_is_finite_for_5000_token_source():
    model = build_random_model()
    assert run_teacher_forcing(model, model.encode(sample_ids(1, 5000)), sample_ids(1, 2)).isfinite().all()


@pytest.mark.parametrize(
    "settings", [{"encoder_layers": 64}, {"model": "gru", "feed_forward": 1, "encoder_layers": 8}]
)
def test_build_model_rejects_parameter_count_above_limit(settings):
    with pytest.raises(TreeheapError, match="limit is 1,000,000,000"):
        build_random_model(dim=4096, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 30}, "multiple"),
        ({"minutes": float("nan")}, "minutes"),
        ({"read": "leafs"}, "did you mean 'leaves'"),
        ({"model": "gru", "read": "root"}, "no tree"),
    ],
)
def test_config_rejects_invalid_values(settings, message):
    with pytest.raises(TreeheapError, match=message):
        Config(**settings)


@pytest.mark.parametrize(
    "custom", [CustomClasses(model=Model), CustomClasses(fold=Fold)], ids=["model", "fold"]
)
def test_parameter_limit_applies_to_custom_classes(custom):
    names = {"model": "Model"} if custom.model else {"fold": "Fold"}
    config = resolve_defaults(Config(dim=4096, encoder_layers=64, **names), CorpusSize(1000, 40))
    with pytest.raises(TreeheapError, match="limit is 1,000,000,000"):
        build_model(config, SimpleNamespace(vocab_size=50, target_size=40), custom)


@pytest.mark.parametrize("row_count", [1, 70])
@pytest.mark.parametrize("token_count", [31, 32])
def test_output_projection_matches_a_plain_product(row_count, token_count):
    hidden, weights = torch.randn(2, row_count, 8), torch.randn(token_count, 8)
    torch.testing.assert_close(OutputProjection()(hidden, weights), hidden @ weights.T)
