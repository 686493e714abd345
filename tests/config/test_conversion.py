from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import pytest

from treeheap.config.conversion import convert_mapping, read_toml
from treeheap.errors import TreeheapError


@dataclass(frozen=True)
class Shape:
    width: int = 8

    def __post_init__(self):
        if self.width < 1:
            raise ValueError("width must be positive")


@dataclass(frozen=True)
class Job:
    name: str
    rate: float | None = None
    count: Annotated[int, msgspec.Meta(ge=1, le=2000)] = 1
    read: Literal["root", "leaves"] = "root"
    seeds: tuple[int, ...] = ()
    out: Path | None = None
    shape: Shape = Shape()
    arms: dict[str, Shape] = field(default_factory=dict)


@pytest.fixture
def write_toml(tmp_path):
    def write_content(content):
        path = tmp_path / "a.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_toml_accepts_byte_order_marks_and_crlf(encoding, write_toml):
    text = (
        'name = "水"\r\nrate = 1\r\nseeds = [1, 2e3]\r\nout = "a"\r\nshape.width = 2\r\n[arms.b]\r\nwidth = 3'
    )
    job = convert_mapping(Job, read_toml(write_toml(text.encode(encoding))), "a.toml")
    assert job == Job("水", 1.0, 1, "root", (1, 2000), Path("a"), Shape(2), {"b": Shape(3)})
    assert isinstance(job.rate, float)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"seed": 1}, "unknown key 'seed'; did you mean 'seeds'"),
        ({"shape": {"widht": 1}}, "shape: unknown key 'widht'; did you mean 'width'"),
        ({"rate": "0.5"}, "rate must be a number, not '0.5'"),
        ({"rate": True}, "rate must be a number"),
        ({"rate": float("nan")}, "rate must be a number"),
        ({"read": "leaf"}, "read must be one of 'leaves', 'root'"),
        ({"seeds": [1.5]}, "seeds must be a list, each item an integer"),
        ({"count": 0}, "count must be an integer from 1 to 2,000, not 0"),
        ({"count": float("inf")}, "count must be an integer"),
        ({"shape": 3}, "shape must be a table"),
        ({"arms": {"b": {"width": 0}}}, "arms.b: width must be positive"),
    ],
)
def test_convert_mapping_names_the_invalid_setting(values, message):
    with pytest.raises(TreeheapError, match=f"^a.toml.*{message}"):
        convert_mapping(Job, {"name": "a", **values}, "a.toml")


def test_convert_mapping_accepts_numpy_scalars():
    job = convert_mapping(Job, {"name": "a", "rate": np.float64(0.5), "count": np.int64(3)}, "keywords")
    assert (job.rate, job.count) == (0.5, 3)
    assert (type(job.rate), type(job.count)) == (float, int)


def test_convert_mapping_names_the_missing_setting():
    with pytest.raises(TreeheapError, match="name is missing"):
        convert_mapping(Job, {}, "a.toml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a = 1\nb = True\n", "not valid TOML.*line 2"),
        (b"a = 'caf\xe9'", "line 1.*save the file as UTF-8$"),
        ("a = " + "[" * 5000, "limit of 100 levels"),
        ("a." * 200 + "a = 1", "limit of 100 levels"),
        ("a." * 40_000 + "a = 1", "limit of 500 dots"),
        ("# note\n" * 20_000, "limit of 100,000 characters"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_read_toml_rejects_invalid_and_oversized_files(content, message, write_toml):
    with pytest.raises(TreeheapError, match=message):
        read_toml(write_toml(content))


def test_string_field_accepts_a_path():
    assert convert_mapping(Job, {"name": Path("a.npy")}, "the settings").name == "a.npy"
