"""Selects the shortlist of each source. Importing this module imports neither PyTorch nor ONNX."""

from typing import NamedTuple

import numpy as np
import safetensors.numpy

from treeheap.data.tokenizer import EOS, PAD

MIN_SHORTLIST_WIDTH = 16  # a shorter source gets the shortlist size of this width
MAX_SHORTLIST_FRACTION = 0.5  # of the vocabulary; beyond this, one product for all rows is as fast
MIN_OMITTED_TOKENS = 1536  # with fewer, selecting the shortlist costs what it saves
ID_BITS = 32


class LinkTable(NamedTuple):
    """The scores of the target tokens. A token's score for a source is the highest that applies."""

    frequencies: np.ndarray  # (target tokens,), the fraction of targets that contain each
    link_ids: np.ndarray  # (source tokens, links)
    link_scores: np.ndarray  # (source tokens, links)


def compute_shortlist_size(factor: int, width: int, target_size: int) -> int | None:
    """Return the shortlist size for a source of `width` ids, or None if every token should be scored."""
    size = factor * max(width, MIN_SHORTLIST_WIDTH)
    return (
        size if size <= min(MAX_SHORTLIST_FRACTION * target_size, target_size - MIN_OMITTED_TOKENS) else None
    )


def serialize_links(table: LinkTable, size_factor: int) -> bytes:
    """Return `table` and the shortlist entries per source token, in the safetensors format."""
    return safetensors.numpy.save({**table._asdict(), "size_factor": np.array(size_factor)})


def parse_links(content: bytes) -> tuple[LinkTable, int]:
    """Invert `serialize_links`."""
    arrays = safetensors.numpy.load(content)
    return LinkTable(*(arrays[name] for name in LinkTable._fields)), arrays["size_factor"].item()


class ShortlistSelector:
    """Finds the target tokens with the highest scores in `table`. Of equal scores, the lowest id wins."""

    def __init__(self, table: LinkTable) -> None:
        self._link_ids = table.link_ids
        self._link_bits = table.link_scores.astype(np.float32).view(np.int32)
        self._base_keys = _compute_keys(table.frequencies.view(np.int32), np.arange(len(table.frequencies)))
        self._base_keys[[PAD, EOS]] = np.iinfo(np.int64).min + np.array([PAD, EOS])

    def select_ids(self, source: np.ndarray, count: int) -> np.ndarray:
        """Return `count` ascending ids for each row of `source`. They start with PAD and EOS."""
        link_ids = self._link_ids.take(source, 0).reshape(len(source), -1).astype(np.int64)
        link_keys = _compute_keys(self._link_bits.take(source, 0).reshape(link_ids.shape), link_ids)
        keys = self._base_keys[None].repeat(len(source), 0)
        indices = link_ids + np.arange(0, keys.size, keys.shape[1])[:, None]
        np.minimum.at(keys.ravel(), indices.ravel(), link_keys.ravel())
        keys.partition(count - 1)
        ids = keys[:, :count].astype(np.int32)  # the low bits
        ids.sort()
        return ids.astype(np.int64)


def _compute_keys(score_bits: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return integers that ascend as the scores descend. Partitioning them is faster than `argpartition`."""
    return ids - (score_bits.astype(np.int64) << ID_BITS)
