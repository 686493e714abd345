"""Creates ONNX Runtime sessions. Importing this module does not import ONNX Runtime."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# These graph optimizations make the exported models slower.
DISABLED_OPTIMIZERS = [
    "SkipLayerNormFusion",
    "MatmulTransposeFusion",
    "TransposeOptimizer",
    "TransposeOptimizer_CPUExecutionProvider",
]


def create_session(graph: bytes, cache_memory_plans: bool = True) -> InferenceSession:
    """Create a single-threaded CPU session.

    Args:
        graph: A serialized ONNX model.
        cache_memory_plans: Keep an allocation plan for each input shape. Disable it if shapes rarely repeat.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import time, so the API's switch would be too late
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = cache_memory_plans
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=DISABLED_OPTIMIZERS
    )
