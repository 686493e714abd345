"""The float32 likelihood of tokenized pairs. Only calling `compute_pair_nll` imports PyTorch."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from treeheap.data.batching import TokenizedDataset
from treeheap.evidence.preprocessing import TokenizedPair
from treeheap.inference.translator import Translator


def compute_pair_nll(translator: Translator, pairs: Sequence[TokenizedPair], walk: int | None) -> np.ndarray:
    """Return the NLL of each pair's target, summed over its tokens and EOS. `walk` bounds the walk."""
    from treeheap.models.teacher_forcing import compute_sentence_nll

    sides = list(chain.from_iterable(pairs))
    lengths = np.array([len(ids) for ids in sides])
    starts = lengths.cumsum() - lengths
    ids = np.fromiter(chain.from_iterable(sides), np.intc)
    dataset = TokenizedDataset(ids, starts.reshape(-1, 2), lengths.reshape(-1, 2))
    return compute_sentence_nll(translator.model, dataset, translator.generator.get_read_options(walk))
