from contextlib import closing
from types import SimpleNamespace

import pytest

from treeheap.inference.options import DecodingOptions
from treeheap.server.batching import Batcher

OPTIONS = DecodingOptions(batch_size=4)


def translate_together(translator, requests):
    """Queue all `requests` while the only worker is busy, and return their completed futures."""
    translator.is_unblocked.clear()
    with closing(Batcher(1)) as batcher:
        batcher.submit(translator, ["first"], OPTIONS)
        assert translator.has_started.wait(20)
        futures = [batcher.submit(translator, texts, OPTIONS) for texts in requests]
        translator.batches.clear()
        translator.is_unblocked.set()
    return futures


def get_texts(future):
    return [result.text for result in future.result(timeout=0)]


def test_batcher_groups_requests_by_width_and_preserves_line_order(fake_translator):
    requests = [["a"], ["a longer line", "b"], ["another line"], []]
    futures = translate_together(fake_translator, requests)
    assert sorted(map(sorted, fake_translator.batches)) == [["a", "b"], ["a longer line", "another line"]]
    assert list(map(get_texts, futures)) == [[text.upper() for text in texts] for texts in requests]


def test_batcher_serves_short_request_before_end_of_long_one(fake_translator):
    translate_together(fake_translator, [["long"] * 1000, ["short"]])
    assert max(map(len, fake_translator.batches)) == 4
    assert ["short" in batch for batch in fake_translator.batches].index(True) < 125


def test_batcher_fails_only_the_faulty_request_and_drops_its_other_lines(fake_translator):
    before, faulty, after = translate_together(fake_translator, [["a"], ["crash", *["b"] * 1000], ["c"]])
    assert (get_texts(before), get_texts(after)) == (["A"], ["C"])
    with pytest.raises(RuntimeError):
        faulty.result(timeout=0)
    assert len(fake_translator.batches) < 10


@pytest.mark.parametrize(("first_arrival", "expected"), [(-2, ["a", "b", "c"]), (-4, ["a longer line"])])
def test_batcher_prefers_queue_with_most_total_waiting_time(
    fake_translator, monkeypatch, first_arrival, expected
):
    times = iter(
        [-9, -9, first_arrival, -1, -1, -1]
    )  # the first two are for the request that blocks the worker
    monkeypatch.setattr("treeheap.server.batching.time", SimpleNamespace(monotonic=lambda: next(times, 0)))
    translate_together(fake_translator, [["a longer line"], ["a"], ["b"], ["c"]])
    assert fake_translator.batches[0] == expected
