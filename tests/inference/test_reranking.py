import random
import shutil
from collections import Counter
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from scipy.special import softmax

import treeheap
from treeheap.errors import CorruptFileError
from treeheap.inference.analogy import AnalogyIndex
from treeheap.inference.calibration import fit_calibration
from treeheap.inference.confidence import Calibration
from treeheap.inference.reranking import WEIGHT_COUNT, Reranker, fit_ranking_weights
from treeheap.inference.search import Hypothesis
from treeheap.runs.run import CALIBRATION, Run
from treeheap.text.lexicon import Lexicon

CODEC = SimpleNamespace(decode=lambda ids: "".join(map(chr, ids)))


def build_index(entries, target_kind="chars", excluded_sources=()):
    lexicon = Lexicon.from_counts({word: Counter([text]) for word, text in entries.items()})
    return AnalogyIndex(lexicon, target_kind, excluded_sources)


def create_hypothesis(text, probability, is_contender=True):
    log_probability = float(np.log(probability))
    return Hypothesis(log_probability, log_probability, list(map(ord, text)), True, None, is_contender)


def store_ranking_weights(run, directory, weights):
    shutil.copytree(run, directory)
    Run.open(directory).save({CALIBRATION: msgspec.json.encode({"ranking_weights": weights})})
    return directory


def test_ranking_features_count_whole_symbols():
    index = build_index({"walk": "W AO K", "cats": "K AE T S", "works": "W ER K S"}, "symbols")
    assert index.compute_ranking_features("walks", ["W AO K S", "W AA K", "W ER K S", "walks"]) == [
        [0, 0, 3, 3, 2, 2],
        [0, 0, 1, 1, 0, 1],
        [0, 1, 1, 4, 4, 4],
        [1, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_longest_shared_target_affixes_match_a_linear_scan(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices("abé", k=rng.randint(1, 6))) for _ in range(90)]
    entries, outputs = dict(zip(texts[:30], texts[30:60], strict=True)), texts[60:]
    for output, row in zip(outputs, build_index(entries).compute_ranking_features("x", outputs), strict=True):
        lengths, targets = range(len(output) + 1), entries.values()
        prefix_length = max(n for n in lengths for text in targets if text.startswith(output[:n]))
        suffix_length = max(
            n for n in lengths for text in targets if text.endswith(output[len(output) - n :])
        )
        assert row[1::2] == [output in entries.values(), prefix_length, suffix_length]


def test_excluded_sources_equal_missing_entries():
    entries = {"vnd": "und", "vnnd": "unnd", "seyn": "sein"}
    index = build_index(entries | {"vndt": "undt"}, excluded_sources={"vndt", "absent"})
    arguments = "vndt", ["und", "undt"]
    expected = build_index(entries).compute_ranking_features(*arguments)
    assert index.compute_ranking_features(*arguments) == expected


def test_rerank_redistributes_only_the_probability_of_the_contenders():
    reranker = Reranker(build_index({"vnnd": "und"}), CODEC)
    hypotheses = [
        create_hypothesis("vnd", 0.4),
        create_hypothesis("und", 0.2),
        create_hypothesis("unt", 0.15, is_contender=False),
    ]
    weights = [1, 0, 0, np.log(10), 0, 0, 0, 0]  # a stored target is ten times as probable
    reranked = reranker.rerank("vnd", hypotheses, weights)
    assert [CODEC.decode(hypothesis.ids) for hypothesis in reranked] == ["und", "unt", "vnd"]
    assert np.exp([hypothesis.log_probability for hypothesis in reranked]) == pytest.approx([0.5, 0.15, 0.1])


def generate_examples(weights, count):
    rng = np.random.default_rng(0)
    features = [rng.normal(size=(rng.integers(1, 5), WEIGHT_COUNT)) for _ in range(count)]
    return features, [(rng.multinomial(1, softmax(rows @ weights)) > 0).tolist() for rows in features]


def test_fit_ranking_weights_recovers_the_generating_weights():
    expected = [0.7, -0.3, 0, 1, 0.5, 0, 0.2, 0]
    assert fit_ranking_weights(*generate_examples(expected, 4000)) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("count", [0, 500])
def test_fit_ranking_weights_rejects_entry_features_without_information(count):
    assert fit_ranking_weights(*generate_examples([0.7, -0.3, 0, 0, 0, 0, 0, 0], count)) == ()


def test_stored_weights_rerank_unless_the_entries_are_ignored(
    run, translator, unseen_pairs, tmp_path, monkeypatch
):
    monkeypatch.setattr("treeheap.inference.generator.PRUNE_MARGIN_OFFSET", 10)  # the run is very confident
    reversed_ranking = [-1.0] + [0.0] * (WEIGHT_COUNT - 1)
    reranked = treeheap.load(store_ranking_weights(run, tmp_path / "run", reversed_ranking), threads=1)
    words = [word for word, _ in unseen_pairs[:30]]
    network_outputs = translator.translate(words, lexicon=False)
    outputs = reranked.translate(words)
    assert outputs != network_outputs == reranked.translate(words, lexicon=False)
    assert [translations[0].text for translations in reranked.n_best(words)] == outputs
    assert reranked.translate(words, raw=True) == translator.translate(words, raw=True)


def test_calibration_ignores_the_entries_of_its_validation_words(translator, monkeypatch):
    pairs = [(word, targets[0]) for word, targets in list(translator.lexicon.to_targets().items())[:40]]
    copy_counts = Counter(text for texts in translator.lexicon.to_targets().values() for text in texts)
    assert all(copy_counts[target] == 1 for _, target in pairs)
    stored_flags = []

    def record_right_outputs(features, labels):
        stored_flags.extend(rows[0][3] for rows, flags in zip(features, labels, strict=True) if flags[0])
        return ()

    monkeypatch.setattr("treeheap.inference.calibration.fit_ranking_weights", record_right_outputs)
    assert msgspec.json.decode(fit_calibration(translator.run, pairs, threads=1), type=Calibration).weights
    assert stored_flags and not any(stored_flags)


def test_wrong_count_of_ranking_weights_is_a_corrupt_file(run, tmp_path):
    with pytest.raises(CorruptFileError, match="2 ranking weights"):
        treeheap.load(store_ranking_weights(run, tmp_path / "run", [1.0, 0.0]))
