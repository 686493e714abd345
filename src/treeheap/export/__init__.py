"""ONNX tracing, int8 quantization and graph metadata."""
