import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from treeheap.data.tokenizer import EOS, PAD
from treeheap.inference.search import SearchOptions, search
from treeheap.inference.search.constraints import PlaceholderConstraint, StandInConstraint
from treeheap.inference.search.selection import select_top_k

VOCAB_SIZE = 40
PLACEHOLDER_IDS = range(10, 16)


def compute_log_probs(source, prefix, possible_ids=(EOS, 2, 3)):
    """A random language model over `possible_ids`."""
    logits = np.full(VOCAB_SIZE, -np.inf)
    logits[list(possible_ids)] = np.random.default_rng([source, *prefix]).normal(size=len(possible_ids))
    return log_softmax(logits).astype(np.float32)


class FakeEngine:
    """Its state is the prefix, and a one-hot read mass at the previous token's id."""

    supports_compaction, supports_ragged_rows, mass_state_indices = True, False, (1,)

    def __init__(self, possible_ids=(EOS, 2, 3), convert=np.array):
        self.possible_ids, self.convert, self.row_count = possible_ids, convert, 0

    def step(self, memory, state, previous):
        beam = len(previous) // len(memory[0])
        self.row_count += len(previous)
        prefixes = np.concatenate((state[0], previous), axis=1)
        log_probs = [
            compute_log_probs(memory[0][row // beam], ids[1:], self.possible_ids)
            for row, ids in enumerate(prefixes)
        ]
        return self.convert(np.array(log_probs)), [prefixes, np.eye(VOCAB_SIZE)[previous]]


def run_search(sources, limits, beam, engine=None, constraints=None, **options):
    state = [np.zeros((len(sources), 0), int), np.zeros((len(sources), 1, VOCAB_SIZE))]
    arguments = [np.array(sources)], state, np.array(limits), beam, SearchOptions(**options), constraints
    return search(engine or FakeEngine(), *arguments)


def compute_sequence_log_prob(source, ids):
    return sum(compute_log_probs(source, ids[:index])[token_id] for index, token_id in enumerate(ids))


@pytest.mark.parametrize("source", range(5))
def test_wide_beam_matches_exhaustive_search(source):
    expected = [[*ids, EOS] for length in range(4) for ids in itertools.product((2, 3), repeat=length)]
    expected.sort(key=lambda ids: -compute_sequence_log_prob(source, ids) / len(ids))
    hypotheses = [
        hypothesis for hypothesis in run_search([source], [4], VOCAB_SIZE)[0] if hypothesis.complete
    ]
    assert [[*hypothesis.ids, EOS] for hypothesis in hypotheses] == expected
    assert [hypothesis.log_probability for hypothesis in hypotheses] == pytest.approx(
        [compute_sequence_log_prob(source, ids) for ids in expected]
    )


@pytest.mark.parametrize("source", range(8))
def test_beam_of_one_is_greedy_and_reports_truncation(source):
    ids = []
    while len(ids) < 3 and EOS not in ids:
        ids.append(compute_log_probs(source, ids).argmax())
    [[hypothesis]] = run_search([source], [3], 1)
    assert hypothesis.ids == [token_id for token_id in ids if token_id != EOS]
    assert hypothesis.complete == (EOS in ids)


@pytest.mark.parametrize("beam", [1, 2, 5])
@pytest.mark.parametrize(
    ("supports_compaction", "supports_ragged_rows"), [(True, True), (True, False), (False, False)]
)
@pytest.mark.parametrize(
    "options", [{}, {"prune_margin": 1.0}, {"prune_margin": 1.0, "needs_alternatives": False}], ids=str
)
def test_search_is_independent_of_the_batch(
    beam, supports_compaction, supports_ragged_rows, options, monkeypatch
):
    sources, limits = range(20), [3 + source % 9 for source in range(20)]
    expected = [run_search([source], [limits[source]], beam, **options)[0] for source in sources]
    monkeypatch.setattr(FakeEngine, "supports_compaction", supports_compaction)
    monkeypatch.setattr(FakeEngine, "supports_ragged_rows", supports_ragged_rows)
    assert run_search(sources, limits, beam, **options) == expected


@pytest.mark.parametrize("normalize_length", [True, False])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_pruned_n_best_list_is_sorted_and_starts_with_the_1_best_result(normalize_length, convert):
    options = {"prune_margin": 0.7, "normalize_length": normalize_length}
    engines = [FakeEngine((EOS, 2, 3, 4, 5), convert) for _ in range(2)]
    best = run_search(range(40), [12] * 40, 4, engines[0], needs_alternatives=False, **options)
    n_best = run_search(range(40), [12] * 40, 4, engines[1], **options)
    assert [hypotheses[:1] for hypotheses in n_best] == best
    for hypotheses in n_best:
        assert hypotheses == sorted(hypotheses, key=lambda other: (not other.complete, -other.score))
    assert np.mean([len(hypotheses) for hypotheses in n_best]) > 3
    assert engines[0].row_count < engines[1].row_count


@pytest.mark.parametrize("source", range(5))
def test_search_without_length_normalization_ranks_nonempty_outputs_by_probability(source):
    expected = [[*ids, EOS] for length in (1, 2, 3) for ids in itertools.product((2, 3), repeat=length)]
    expected.sort(key=lambda ids: -compute_sequence_log_prob(source, ids))
    [hypotheses] = run_search([source], [4], VOCAB_SIZE, normalize_length=False, prune_margin=30)
    assert [[*hypothesis.ids, EOS] for hypothesis in hypotheses if hypothesis.complete] == expected


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
@pytest.mark.parametrize("options", [{}, {"prune_margin": 1.5, "needs_alternatives": False}], ids=str)
def test_constrained_search_emits_exactly_the_required_placeholders_with_nested_tags(beam, convert, options):
    counts, opening_ids = {10: 1, 11: 1, 12: 1, 13: 1, 14: 2}, {11: 10, 13: 12}
    constraints = {source: PlaceholderConstraint(counts, opening_ids) for source in range(0, 20, 2)}
    engine = FakeEngine((EOS, 2, 3, *PLACEHOLDER_IDS), convert)
    limits = [40 + source for source in range(20)]
    results = run_search(
        range(20), limits, beam, engine, constraints, reserved_ids=PLACEHOLDER_IDS, **options
    )
    for source, hypotheses in enumerate(results):
        for hypothesis in hypotheses:
            placeholders = [token_id for token_id in hypothesis.ids if token_id in PLACEHOLDER_IDS]
            assert Counter(placeholders) == (counts if source in constraints else {})
            open_tags = []
            for token_id in placeholders:
                if token_id in opening_ids.values():
                    open_tags.append(token_id)
                elif token_id in opening_ids:
                    assert open_tags.pop() == opening_ids[token_id]


@pytest.mark.parametrize("beam", [1, 3])
def test_constrained_search_emits_a_placeholder_that_the_model_never_predicts(beam):
    constraints = {source: PlaceholderConstraint({10: 1}, {}) for source in range(10)}
    for hypotheses in run_search(range(10), [200] * 10, beam, constraints=constraints):
        assert hypotheses[0].complete and hypotheses[0].ids.count(10) == 1


@pytest.mark.parametrize("beam", [1, 3])
def test_stand_in_is_favored_but_never_repeated(beam):
    constraints = {source: StandInConstraint({3: 1}) for source in range(20)}
    results = run_search(range(20), [30] * 20, beam, constraints=constraints)
    counts = [hypotheses[0].ids.count(3) for hypotheses in results]
    unconstrained = [3 in hypotheses[0].ids for hypotheses in run_search(range(20), [30] * 20, beam)]
    assert max(counts) == 1 and sum(counts) > sum(unconstrained)


@pytest.mark.parametrize("beam", [1, 3])
def test_read_mass_is_summed_along_each_hypothesis(beam):
    for hypotheses in run_search(range(12), [6] * 12, beam, prune_margin=2.0, needs_read_mass=True):
        for hypothesis in hypotheses:
            previous_ids = [EOS, *(hypothesis.ids if hypothesis.complete else hypothesis.ids[:-1])]
            assert (
                hypothesis.read_mass[0].tolist() == np.bincount(previous_ids, minlength=VOCAB_SIZE).tolist()
            )


@pytest.mark.parametrize(("row_count", "k"), [(1, 1), (3, 1), (4, 5)])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_select_top_k_matches_sorting(row_count, k, convert):
    log_probs = np.random.default_rng(0).normal(size=(row_count, VOCAB_SIZE))
    values, indices = select_top_k(convert(log_probs), k)
    assert indices.tolist() == np.argsort(-log_probs)[:, :k].tolist()
    assert values.tolist() == np.take_along_axis(log_probs, indices, 1).tolist()


@pytest.mark.parametrize("beam", [2, 4])
def test_contenders_do_not_depend_on_the_need_for_alternatives(beam):
    options = {"prune_margin": 1.0, "normalize_length": False}
    search_all = partial(run_search, range(60), [12] * 60, beam, FakeEngine((EOS, 2, 3, 4, 5)), **options)
    contenders = search_all(needs_contenders=True, needs_alternatives=False)
    n_best = search_all(needs_contenders=True)
    assert [[other for other in hypotheses if other.is_contender] for hypotheses in n_best] == contenders
    assert [hypotheses[:1] for hypotheses in contenders] == search_all(needs_alternatives=False)
    assert max(map(len, contenders)) > 1


@pytest.mark.parametrize("beam", [1, 3])
def test_search_never_outputs_padding(beam):
    results = run_search(range(20), [8] * 20, beam, FakeEngine((PAD, EOS, 2, 3)))
    assert not any(PAD in hypothesis.ids for hypotheses in results for hypothesis in hypotheses)
