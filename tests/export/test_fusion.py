from itertools import permutations

import numpy as np
import onnx
import pytest

from treeheap.export.fusion import split_transposes
from treeheap.runtime.onnx_sessions import create_session


@pytest.mark.parametrize("axes", list(permutations(range(4))), ids=str)
def test_split_transposes_preserves_the_result(axes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 20]>
        g (float[2, 3, 4, 5] x) => (float[A, B, C, D] y) {{ y = Transpose<perm = {list(axes)}>(x) }}"""
    )
    split_transposes(model.graph)
    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    [y] = create_session(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_array_equal(y, x.transpose(axes))
    assert len(model.graph.node) == (2 if axes[0] == 3 and axes != (3, 0, 1, 2) else 1)
