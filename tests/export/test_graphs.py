from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch

from treeheap import Config
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.export.graphs import export_graph_files, export_graphs
from treeheap.export.metadata import load_read_cuts, read_metadata
from treeheap.heap.moves import MOVE_COUNT, RESTART
from treeheap.models.loading import build_model
from treeheap.models.stepping import decode_step, encode_source
from treeheap.runs.run import ENCODE, STEP, Run
from treeheap.runtime.onnx_sessions import create_session

FORMAT_1_RUN = Path(__file__).parents[1] / "runs" / "format-1" / "finished"


def build_random_model(**settings):
    torch.manual_seed(0)
    shape = {"dim": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}
    config = resolve_defaults(Config(**shape, **settings), CorpusSize(1000, 40))
    model = build_model(config, SimpleNamespace(vocab_size=50, target_size=40)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return model


def export_and_encode(model, source):
    """Return the step session of `model`, and its memory and initial state for `source`, by name."""
    graphs = export_graphs(model)
    encode, step = (create_session(graphs[name].SerializeToString()) for name in (ENCODE, STEP))
    names = [value.name for value in encode.get_outputs()]
    return step, dict(zip(names, encode.run(None, {"source": source}), strict=True))


def test_exported_ensemble_of_flat_readers_matches_pytorch():
    model = build_random_model(ensemble=2, read="leaves", encoder_recurrence=True)
    source, previous = torch.randint(2, 50, (2, 9)), torch.tensor([[1], [5]])
    source[0, 4:] = 0
    step, inputs = export_and_encode(model, source.numpy())
    log_probs, *state = step.run(None, {"previous": previous.numpy(), **inputs})
    np.testing.assert_allclose(
        log_probs, decode_step(model, *encode_source(model, source), previous)[0], atol=1e-4
    )

    metadata = read_metadata(step.get_modelmeta().custom_metadata_map)
    assert not metadata.state_grows
    masses = np.stack([state[index] for index in metadata.mass_state_indices])
    np.testing.assert_allclose(masses[:, 0, :, :4].sum(-1), np.ones((2, 2)), atol=1e-5)


def test_exported_step_stays_finite_when_every_mass_underflows():
    model = build_random_model()
    model.decoder[0].read.prior.moves.bias.view(2, MOVE_COUNT)[:, RESTART] = -1e4
    step, inputs = export_and_encode(model, np.full((1, 8), 5))
    inputs[f"state_{model.get_mass_state_indices()[0]}"][:] = 0
    outputs = step.run(None, {"previous": np.array([[1]]), **inputs})
    assert all(np.isfinite(output).all() for output in outputs)


def test_format_1_graph_gets_one_cut_per_decoder_layer():
    run = Run.open(FORMAT_1_RUN)
    cuts = load_read_cuts(onnx.load_from_string(run.read(STEP)))
    assert [cut.inputs["values"] for cut in cuts] == [
        f"memory_{3 * layer + 2}" for layer in range(run.config.decoder_layers)
    ]


def test_model_above_graph_size_limit_is_not_exported(monkeypatch, caplog):
    monkeypatch.setattr("treeheap.export.graphs.MAX_GRAPH_BYTES", 1000)
    assert export_graph_files(build_random_model(), None, None, range(0)) == {}
    assert "too large for an ONNX file" in caplog.text
