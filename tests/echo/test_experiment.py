import json
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from treeheap import TreeheapError
from treeheap.echo.experiment import Experiment, measure

FOREIGN_SVG = '<svg xmlns="http://www.w3.org/2000/svg"><circle r="1"/></svg>\n'
# The start of a plot as treeheap 0.1.0 wrote it.
STORED_PLOT = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 890 460" font-family="sans-serif">\n'
    '<rect width="890" height="460" fill="white"/>\n'
    '<text x="30" y="20">Before training: diagonal mass 0.0110</text>\n</svg>\n'
)


@pytest.fixture
def skip_attention_training(monkeypatch):
    monkeypatch.setattr("treeheap.echo.experiment.Experiment", partial(Experiment, steps=0))


def count_panels(path):
    return len(ElementTree.parse(path).findall("{*}g"))


def test_echo_command_passes_the_articles_test_by_default(invoke_cli, tmp_path):
    report = json.loads(invoke_cli("echo", "--json", "--picture", tmp_path / "matrix.svg").stdout)
    exact = {name: summary["exact"] for name, summary in report["structures"].items()}
    assert exact == {"hash_map": 1, "attention": 1, "heap": 1}
    heap = report["heap"]
    assert heap["leaves_used"] == 16
    assert set(heap["occupancy"].values()) == {6, 7}
    assert all(heap["assertions"].values())
    assert len(heap["node_hashes"]) == 31
    assert heap["prefix_collisions_by_depth"][0] == 2 * (50 * 49 // 2)
    assert heap["unseen"]["same_leaf"] > 5 * heap["unseen"]["chance"]
    assert report["attention"]["diagonal_mass_start"] < 0.02
    assert report["attention"]["diagonal_mass"] > 0.99
    assert count_panels(tmp_path / "matrix.svg") == 2


def test_measure_returns_each_case_and_trained_routing_has_the_highest_purity():
    cases = measure(1, tokens=20, depth=2, steps=0)
    assert cases["heap.exact"] == cases["heap.same_leaf_twice"] == [1.0] * 20
    assert cases["heap.occupancy"] == [5.0] * 4
    assert not any(cases["attention.exact"]), "untrained attention must fail"
    assert not any(cases["hash_map.unseen_answered"])
    purity = {name: np.mean(cases[f"{name}_routing.purity"]) for name in ("median", "untrained", "trained")}
    assert purity["trained"] > 0.3 + max(purity["median"], purity["untrained"])


def test_measure_suggests_the_closest_setting():
    with pytest.raises(TreeheapError, match="did you mean 'depth'"):
        measure(1, dept=2)


def test_echo_command_reports_one_leaf_for_identical_rows(tmp_path, invoke_cli):
    np.save(tmp_path / "v.npy", np.zeros((5, 2), "f4"))
    output = invoke_cli("echo", "--vectors", tmp_path / "v.npy", "--depth", "9").stdout
    assert "1 of 512 leaves used" in output
    assert "FAILS" not in output


@pytest.mark.parametrize(
    "arguments", ["--picture v.npy", "--vectors v.npy --dim 3", "--json routing", "--seed 0 routing"]
)
def test_echo_command_rejects_conflicting_options(invoke_cli, arguments):
    assert invoke_cli("echo", *arguments.split()).returncode == 2


@pytest.mark.usefixtures("skip_attention_training")
def test_picture_replaces_a_foreign_svg_only_with_force(tmp_path, invoke_cli):
    path = tmp_path / "logo.svg"
    path.write_text(FOREIGN_SVG)
    result = invoke_cli("echo", "--picture", path)
    assert result.returncode == 1
    assert "--force" in result.stderr
    assert path.read_text() == FOREIGN_SVG
    assert invoke_cli("echo", "--picture", path, "--force").returncode == 0
    assert count_panels(path) == 2


@pytest.mark.usefixtures("skip_attention_training")
def test_picture_replaces_an_earlier_plot(tmp_path, invoke_cli):
    path = tmp_path / "plot.svg"
    path.write_bytes(STORED_PLOT.encode())
    for _ in range(2):
        assert invoke_cli("echo", "--picture", path).returncode == 0
        assert count_panels(path) == 2


def test_picture_never_replaces_the_input_vectors(tmp_path, invoke_cli):
    np.save(tmp_path / "v.npy", np.eye(3))
    (tmp_path / "link.svg").symlink_to(tmp_path / "v.npy")
    result = invoke_cli(
        "echo", "--vectors", tmp_path / "v.npy", "--picture", tmp_path / "link.svg", "--force"
    )
    assert "would replace the input" in result.stderr
    assert (np.load(tmp_path / "v.npy") == np.eye(3)).all()
