import itertools
import threading
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treeheap
from treeheap.errors import InputError
from treeheap.inference.batches import Source, compute_padded_length, iterate_batches
from treeheap.inference.options import DecodingOptions
from treeheap.inference.search.constraints import StandInConstraint

SOURCES = st.lists(st.tuples(st.integers(1, 80), st.sampled_from([None, StandInConstraint({})])))


@given(SOURCES, st.integers(1, 8), st.integers(1, 200))
def test_batches_have_each_source_once_within_the_limits(entries, batch_size, max_tokens):
    sources = [Source(key, [2] * length, constraint) for key, (length, constraint) in enumerate(entries)]
    batches = list(iterate_batches(sources, batch_size, max_tokens))
    assert sorted(source for batch in batches for source in batch.sources) == sources
    for width, members in batches:
        assert {compute_padded_length(len(source.ids)) for source in members} == {width}
        assert len({source.constraint for source in members}) == 1
        assert 1 <= len(members) <= max(min(batch_size, max_tokens // width), 1)


def test_full_batch_does_not_wait_for_later_sources():
    sources = (Source(key, [2]) for key in itertools.count())
    assert [source.key for source in next(iterate_batches(sources, 3, 100)).sources] == [0, 1, 2]


def test_decoding_starts_before_the_last_text_is_read(run, unseen_pairs, monkeypatch):
    translator, has_started = treeheap.load(run, device="cpu", threads=2), threading.Event()
    get_engine = translator.generator.get_engine
    monkeypatch.setattr(
        translator.generator, "get_engine", lambda *key: has_started.set() or get_engine(*key)
    )

    def iterate_words():
        yield from (word for word, _ in unseen_pairs)
        assert has_started.wait(60)

    assert len(translator.translate(iterate_words(), batch_size=4)) == len(unseen_pairs)


@pytest.mark.parametrize("beam", [1, 5])
def test_lines_that_share_units_get_the_results_that_they_get_alone(translator, unseen_pairs, pairs, beam):
    words = [word for word, _ in (*unseen_pairs[:6], pairs[0])]
    lines = ["", *map(" ".join, itertools.product(words, repeat=2)), *words, " "]
    options = DecodingOptions(beam, batch_size=2)
    expected = [translator.translate_lines([line], options)[0] for line in lines]
    assert translator.translate_lines(lines, options) == expected


def test_invalid_line_after_submitted_batches_raises_and_leaves_the_translator_usable(
    translator, unseen_pairs
):
    words = [word for word, _ in unseen_pairs]
    expected = translator.translate(words)
    with pytest.raises(InputError, match="line 101"):
        translator.translate([*words, None], batch_size=2)
    assert translator.translate(words) == expected


def test_interrupt_while_a_line_is_finished_cancels_the_queued_batches(run, unseen_pairs, monkeypatch):
    translator, may_continue, decoded = treeheap.load(run, device="cpu", threads=2), threading.Event(), []
    decode_batch, caller_id = translator.generator._decode_batch, threading.get_ident()

    def decode_and_record(*arguments):
        decoded.append(arguments[-1])
        assert threading.get_ident() == caller_id or may_continue.wait(60)
        return decode_batch(*arguments)

    monkeypatch.setattr(translator.generator, "_decode_batch", decode_and_record)
    monkeypatch.setattr(translator._postprocessor, "build_result", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt) as interrupt:
        translator.translate([word for word, _ in unseen_pairs], batch_size=1)
    may_continue.set()
    translator.generator._thread_pool.shutdown()
    assert interrupt.tb and len(decoded) <= 10  # the traceback keeps the stream from being collected
