"""ONNX Runtime, which runs each row separately, is the oracle of every operator."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.graph import Graph
from treeheap.compiler.library import is_host_supported
from treeheap.compiler.lowering import lower_graph
from treeheap.compiler.products import Int8Weights
from treeheap.compiler.program import Program
from treeheap.compiler.values import Record, UnsupportedGraphError
from treeheap.runtime.onnx_sessions import create_session

pytestmark = pytest.mark.skipif(not is_host_supported(), reason="needs AVX2")

ROW_COUNT = 19  # more than one block, and no multiple of a tile
LENGTHS = [1, 3, 4, 7, 8, 9, 31, 33, 70]  # on either side of each lane count
CANARY = 0xA5


def build_model(body, inputs, **constants):
    graph = onnx.parser.parse_graph(f"test () => () {{ {body} }}")
    for name, array in inputs.items():
        graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        )
    graph.output.add(name="result")
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_compiled(model, inputs):
    builder, records, output_record = ProgramBuilder(), [Record() for _ in inputs], Record()
    fields = [
        record.add_field(array.shape[1:], array.dtype)
        for record, array in zip(records, inputs.values(), strict=True)
    ]
    [value] = lower_graph(builder, Graph(model.graph), fields)
    builder.store(value, output_record.add_field(value.shape, value.dtype))
    row_count = len(next(iter(inputs.values())))
    guarded = np.full((row_count + 2, output_record.size), CANARY, np.uint8)
    Program(builder.instructions, [*records, output_record]).run([*inputs.values(), guarded[1:-1]])
    assert (guarded[[0, -1]] == CANARY).all()
    return guarded[1:-1].view(value.dtype).reshape(row_count, *value.shape)


def check_against_onnx_runtime(body, inputs, **constants):
    model = build_model(body, inputs, **constants)
    session = create_session(model.SerializeToString())
    expected = [
        session.run(None, {name: array[row] for name, array in inputs.items()})[0] for row in range(ROW_COUNT)
    ]
    np.testing.assert_allclose(
        run_compiled(model, inputs), np.array(expected), rtol=2e-5, atol=2e-5, strict=True
    )


def sample_floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(ROW_COUNT, *shape)).astype(np.float32)


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, y) b = Mul(a, x) c = Exp(y) d = Div(b, c) result = Sub(d, a)",
        "a = Sigmoid(x) b = Tanh(y) c = Relu(x) d = Max(b, c) result = Mul(a, d)",
        "a = Less(x, y) b = Greater(x, y) c = Not(b) d = And(a, c) result = Where(d, x, y)",
        "a = Relu(x) b = Equal(a, x) result = Cast<to = 1>(b)",
        "a = Abs(x) b = Exp(y) result = Min(a, b)",
        "a = Less(x, y) b = Cast<to = 7>(a) c = Cast<to = 7>(x) result = Sub(b, c)",
        'a = Cast<to = 7>(x) b = Clip(a, "", bound) c = Clip(a, bound) result = Sub(b, c)',
        "result = Softmax(x)",
        "result = Softmax<axis = 1>(x)",
        "result = LogSoftmax(x)",
        "result = ReduceSum(x, last)",
        "a = Mul(x, y) result = ReduceSum<keepdims = 0>(a, first)",
        "result = ReduceProd<keepdims = 0>(x, one)",
        "a = Transpose<perm = [0, 2, 1]>(x) result = MatMul(x, a)",
        "a = Transpose<perm = [0, 2, 1]>(x) result = MatMul(a, x)",
        "a = Transpose(x) result = Reshape(a, last)",
        "a = Relu(x) result = Concat<axis = -1>(x, a, x)",
        "a = Unsqueeze(x, one) b = Transpose<perm = [1, 2, 0, 3]>(a) result = Squeeze(b, first)",
        "a = Shape(x) result = Expand(y, a)",
        "a, b = Split<axis = 1, num_outputs = 2>(x) result = Concat<axis = 1>(b, a)",
        "result = Slice(x, last, far_left, last, last)",
        "result = Pad(x, pads)",
        "result = Gather<axis = 1>(x, indices)",
        "result = Gather<axis = 2>(x, last)",
        "a = Gather<axis = 1>(x, indices) result = ReduceProd(a, one)",
    ],
)
def test_operators_match_onnx_runtime(body):
    constants = {"first": [0], "one": [1], "last": [-1], "far_left": [-99], "pads": [1, -1, 2, 0, 2, 1]}
    constants |= {"indices": [[4, 0, -2], [1, 1, 3]], "bound": 0}
    for length in LENGTHS:
        inputs = {"x": sample_floats(2, 5, length), "y": sample_floats(5, 1, seed=1)}
        check_against_onnx_runtime(
            body, inputs, **{key: value for key, value in constants.items() if key in body}
        )


@pytest.mark.parametrize("length", LENGTHS[1:])
def test_layer_normalization_matches_onnx_runtime(length):
    gain = np.linspace(1, 2, length, dtype=np.float32)
    check_against_onnx_runtime(
        "result = LayerNormalization(x, gain)", {"x": sample_floats(3, length) + 2}, gain=gain
    )


def test_tensor_with_more_axes_than_a_kernel_matches_onnx_runtime():
    check_against_onnx_runtime("result = Transpose(x)", {"x": sample_floats(2, 3, 4, 5, 6)})


def test_integer_operators_match_onnx_runtime():
    ids = np.random.default_rng(0).integers(-(10**9), 10**9, (ROW_COUNT, 2, 9))
    body = """a = Mul(ids, large) b = Mod(a, count) c = Sub(b, count) d = BitwiseAnd(c, mask)
        result = Gather(table, d)"""
    check_against_onnx_runtime(body, {"ids": ids}, large=1009, count=19, mask=-1, table=sample_floats(5))


@pytest.mark.parametrize(("vector_count", "depth", "column_count"), [(1, 4, 1), (2, 32, 16), (7, 100, 45)])
def test_int8_product_matches_onnx_runtime(vector_count, depth, column_count):
    rng = np.random.default_rng(0)
    constants = {
        "scale": np.float32(2**-6),  # so some inputs saturate
        "zero": np.uint8(100),
        "weights": rng.integers(-64, 65, (depth, column_count), np.int8),
        "scales": rng.random(column_count, np.float32) / 64,
        "bias": rng.random(column_count, np.float32),
    }
    body = """a = QuantizeLinear(x, scale, zero)
        result = com.microsoft.MatMulIntegerToFloat(a, weights, scale, scales, zero, "", bias)"""
    check_against_onnx_runtime(body, {"x": sample_floats(vector_count, depth)}, **constants)


@pytest.mark.parametrize("depth", [4, 32, 72, 256])
def test_selected_columns_equal_those_of_the_whole_product(depth):
    rng, builder, column_count = np.random.default_rng(0), ProgramBuilder(), 50
    scales, biases = rng.random((2, column_count), np.float32)
    matrix = rng.integers(-63, 64, (depth, column_count), np.int8)
    weights = Int8Weights(matrix, np.float32(0.1), scales, np.uint8(128), None, biases)
    inputs, ids = (
        rng.integers(256, size=(ROW_COUNT, depth), dtype=np.uint8),
        rng.integers(50, size=(ROW_COUNT, 24)),
    )
    records = [Record() for _ in range(5)]
    vector = records[0].add_field((1, depth), np.uint8)
    selection = weights.select_columns(builder, records[1].add_field((24,), np.int64), records[2])
    builder.store_field(records[3], weights.multiply_columns(builder, vector, selection))
    builder.store_field(records[4], weights.multiply(builder, vector))
    outputs = [np.empty((ROW_COUNT, record.size // 4), np.float32) for record in records[2:]]
    Program(builder.instructions, records).run([inputs, ids, *outputs])
    np.testing.assert_array_equal(outputs[1], np.take_along_axis(outputs[2], ids, 1))


def test_masked_logits_have_a_probability_of_exactly_0_or_1():
    inputs = {"x": np.array([[-1e4, 1e4, -np.inf]], np.float32)}
    for operator in ("Sigmoid", "Softmax"):
        assert run_compiled(build_model(f"result = {operator}(x)", inputs), inputs).tolist() == [[0, 1, 0]]


def test_index_outside_a_table_is_clamped():
    inputs = {"ids": np.array([[-(2**62), -4, -1, 3, 2**62]])}
    model = build_model("result = Gather(table, ids)", inputs, table=np.arange(3, dtype=np.float32))
    assert run_compiled(model, inputs).tolist() == [[0, 0, 2, 2, 2]]
    inputs = {"x": np.array([[-np.inf, np.nan, 1.5, 1e30]], np.float32)}
    model = build_model("ids = Cast<to = 7>(x) result = Gather(table, ids)", inputs, table=np.arange(3))
    assert run_compiled(model, inputs).tolist() == [[0, 0, 1, 2]]


@pytest.mark.parametrize(
    "body",
    [
        "result = Erf(x)",
        "result = Softmax<temperature = 2>(x)",
        "result = Add(x, integers)",
        "result = Add(x, y)",
        "result = Concat<axis = 0>(x, y)",
        "result = Concat<axis = 0>(x, integers)",
        "result = MatMul(x, x)",
        "result = Gather(x, integers)",
        "result = Reshape(x, y)",
        "result = Cast<to = 9>(x)",
        "result = Relu(missing)",
    ],
)
def test_graph_without_kernels_or_with_inconsistent_shapes_is_rejected(body):
    inputs = {"x": sample_floats(2, 3), "y": sample_floats(2, 4)}
    with pytest.raises(UnsupportedGraphError):
        run_compiled(build_model(body, inputs, integers=[[0, 1, 2]]), inputs)
