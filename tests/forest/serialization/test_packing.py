"""Integer packing."""

import numpy as np
import pytest

from treeheap.forest.serialization.packing import IntegerReader, pack_integers


@pytest.mark.parametrize("seed", range(10))
def test_integer_reader_inverts_pack_integers(seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(2 ** rng.integers(37), size=size) for size in (0, 1, 16, 17, 500)]
    reader = IntegerReader(b"".join(map(pack_integers, arrays)))
    for array in arrays:
        assert reader.read_array(len(array)).tolist() == array.tolist()
    assert reader.remaining_data == b""
