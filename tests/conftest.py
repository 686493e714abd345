import atexit
import importlib.util
import os
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import settings
from jaxtyping import install_import_hook

# Every call that a test makes to these modules checks the named axes in the signature.
SHAPE_CHECKED_MODULES = ["treeheap.heap.walk", "treeheap.heap.scan", "treeheap.heap.repair"]

# The import hook ignores an unknown name, so moving a module would otherwise disable its checks silently.
for module_name in SHAPE_CHECKED_MODULES:
    assert importlib.util.find_spec(module_name), f"{module_name} moved; update SHAPE_CHECKED_MODULES"
install_import_hook(SHAPE_CHECKED_MODULES, "beartype.beartype")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Triton's bindings write a leak report while the interpreter shuts down, after the test result.
atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)


def generate_cipher_pairs(count, seed=0):
    """Return pairs that a tiny model learns in seconds: a word, and its uppercase letters with spaces."""
    rng = random.Random(seed)
    words = dict.fromkeys("".join(rng.choices("abcdefgh", k=rng.randint(3, 9))) for _ in range(2 * count))
    return [(word, " ".join(word.upper())) for word in list(words)[:count]]


def pytest_runtest_setup():
    """Reset the thread count to 1. More threads slow a tiny model down on a loaded machine."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def user_cache_directory(tmp_path_factory):
    """A temporary user cache directory, which subprocesses inherit."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TREEHEAP_CACHE_DIR", str(directory))
        yield directory


@pytest.fixture(scope="session")
def pairs():
    return generate_cipher_pairs(1600)[:1500]


@pytest.fixture(scope="session")
def unseen_pairs():
    return generate_cipher_pairs(1600)[1500:]


@pytest.fixture(scope="session")
def tiny():
    """Settings for a model that trains in seconds."""
    return {
        "dim": 32,
        "heads": 2,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "batch_tokens": 512,
        "dropout": 0.05,
    }


@pytest.fixture(scope="session")
def run(tmp_path_factory, pairs, tiny):
    """The directory of a trained and exported run. Copy it before modifying it."""
    import treeheap

    directory = tmp_path_factory.mktemp("runs") / "a run 模型"
    treeheap.train(pairs, directory, epochs=16, learning_rate=0.02, **tiny)
    return directory


@pytest.fixture(scope="session")
def cli():
    """A function that runs the CLI in a subprocess, and asserts that it prints no traceback."""

    def run_command(*arguments, stdin=b"", **options):
        command = [sys.executable, "-m", "treeheap", *map(str, arguments)]
        result = subprocess.run(command, input=stdin, capture_output=True, **options)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def invoke_cli():
    """Like `cli`, but in this process, which saves the imports. Standard streams have no descriptors."""
    from treeheap.cli.main import main

    def invoke_command(*arguments, stdin=b""):
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(main, arguments, stdin, catch_exceptions=False, prog_name="treeheap")
        return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)

    return invoke_command


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to the file `name`, and returns its path."""

    def write_content(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
