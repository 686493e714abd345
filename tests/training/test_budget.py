import pytest

from treeheap import Config
from treeheap.training import budget
from treeheap.training.budget import compute_member_budget, compute_training_budget

LAYERS = {"encoder_layers": 3, "decoder_layers": 2}


@pytest.fixture
def set_slowdown(monkeypatch):
    def patch_speed(slowdown):
        speed = budget._REFERENCE_ITERATIONS_PER_SECOND / slowdown
        monkeypatch.setattr(budget, "_measure_interpreter_speed", lambda: speed)

    patch_speed(1)
    return patch_speed


def compute_reserved_seconds(export=True, **settings):
    config = Config(dim=64, minutes=60, **LAYERS | settings)
    return 3600 - compute_training_budget(config, 10**6, 0, export)


def test_reserved_time_grows_with_the_model_and_with_the_machines_slowness(set_slowdown):
    reserved = compute_reserved_seconds()
    assert 0 < compute_reserved_seconds(export=False) < reserved < compute_reserved_seconds(ensemble=5)
    assert compute_reserved_seconds(decoder_layers=6) > reserved
    set_slowdown(3)
    assert compute_reserved_seconds() == pytest.approx(3 * reserved)


def test_limit_that_cannot_be_met_logs_a_warning_and_leaves_a_quarter(set_slowdown, caplog):
    config = Config(dim=64, minutes=1, **LAYERS)
    assert compute_training_budget(config, 10**6, elapsed_seconds=100, export=True) == 15
    assert "limit of 60 s may be exceeded" in caplog.text


def test_members_of_one_process_share_its_budget(set_slowdown):
    in_worker, in_parent = (
        compute_member_budget(Config(dim=64), 600, 3, is_worker) for is_worker in (True, False)
    )
    assert 180 < in_worker < in_parent < 200
