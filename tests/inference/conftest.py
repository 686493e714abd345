import random

import numpy as np
import pytest

import treeheap
from treeheap.data.tokenizer import EOS


@pytest.fixture(scope="session")
def translator(run):
    return treeheap.load(run, device="cpu", threads=2)


@pytest.fixture(scope="session")
def sentences():
    rng = random.Random(0)
    subjects = ["A dog", "The woman", "A small child", "Two men", "The old teacher", "A very tall girl"]
    verbs = ["runs", "sings", "waits", "sits", "is playing", "is reading"]
    endings = [
        "on the bench",
        "in a park",
        "with 2 friends",
        "near the river",
        "at home, all day",
        "with a ball",
    ]
    return [f"{rng.choice(subjects)} {rng.choice(verbs)} {rng.choice(endings)}." for _ in range(300)]


@pytest.fixture(scope="session")
def sentence_run(tmp_path_factory, sentences, tiny):
    """A sentence-level run for its tokenizer and text profile. Its weights have learned nothing."""
    directory = tmp_path_factory.mktemp("runs") / "sentences"
    pairs = [(sentence, sentence) for sentence in sentences]
    treeheap.train(
        pairs, directory, tokenizer="subword", epochs=1, export=False, **tiny | {"batch_tokens": 4096}
    )
    return directory


class ScriptedEngine:
    """Prefers the output ids `rewrite(source_ids)`, and after a deviation, EOS."""

    supports_compaction, supports_ragged_rows, mass_state_indices = True, False, ()

    def __init__(self, target_size, rewrite):
        self.target_size, self.rewrite, self.source_count = target_size, rewrite, 0

    def encode(self, source):
        self.source_count += len(source)
        outputs = np.empty(len(source), object)
        outputs[:] = [tuple(self.rewrite(ids[: ids.index(EOS)])) for ids in source.tolist()]
        return [outputs], [np.zeros((len(source), 0), int)]

    def step(self, memory, state, previous):
        prefixes = np.concatenate((state[0], previous), axis=1)
        log_probs = np.tile(np.linspace(-21, -20, self.target_size, dtype=np.float32), (len(previous), 1))
        log_probs[:, EOS] = -3
        for row, (_, *prefix) in enumerate(prefixes.tolist()):
            output = (*memory[0][row * len(memory[0]) // len(previous)], EOS)
            is_on_script = tuple(prefix) == output[: len(prefix)] and len(prefix) < len(output)
            log_probs[row, output[len(prefix)] if is_on_script else EOS] = -0.1
        return log_probs, [prefixes]


@pytest.fixture
def script_translator(sentence_run):
    """A function that returns a translator whose network is a `ScriptedEngine`; by default, it copies."""

    def create_translator(rewrite=list):
        translator = treeheap.load(sentence_run, device="cpu", threads=1)
        tokenizer = translator.tokenizer
        engine = ScriptedEngine(
            tokenizer.target_size, lambda ids: rewrite(tokenizer.target.encode(tokenizer.decode(ids)))
        )
        translator.generator.get_engine = lambda walk, width: engine
        return translator

    return create_translator
