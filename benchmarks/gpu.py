"""GPU speed in bfloat16: a recipe's model beside a compiled Transformer-Tiny, at 32 and at 4,096 tokens.

    python benchmarks/gpu.py [--config recipes/multi30k.toml] [--compile]

Weights and tokens are random, which does not change the computation. A training step is the loss and its
gradient, without dropout. Both models run as CUDA graphs; `--compile` adds treeheap under `torch.compile`.
Compiling takes minutes. `--only ROW` runs one row, so that parallel processes can fill the compiler's cache.
"""

import argparse
import statistics
import time
from functools import partial
from types import SimpleNamespace

import torch
from gpu_baseline import DIM, HEADS, LAYERS, TransformerTiny

from treeheap import Config
from treeheap.config.conversion import read_toml
from treeheap.config.defaults import CorpusSize, resolve_defaults
from treeheap.models.loading import build_model
from treeheap.models.stepping import decode_step, encode_source
from treeheap.runtime.cuda_graphs import CudaGraphRunner
from treeheap.runtime.devices import create_autocast
from treeheap.training.loss import cross_entropy

VOCAB_SIZE = 6000
MAX_LENGTH = 4096
GPU = torch.device("cuda")
WARMUP_CALLS, TIMED_CALLS = 5, 20


def measure_median_milliseconds(task):
    durations = []
    for _ in range(WARMUP_CALLS + TIMED_CALLS):
        torch.cuda.synchronize()
        start_time = time.perf_counter()
        task()
        torch.cuda.synchronize()
        durations.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(durations[WARMUP_CALLS:])


def run_inference(function, *arguments):
    with torch.no_grad(), create_autocast(GPU):
        return function(*arguments)


def create_training_task(model, compile_function, source, target):
    forward, parameters = compile_function(model), list(model.parameters())

    def compute_gradients():
        with create_autocast(GPU):
            output = forward(source, target)
        hidden = output if isinstance(model, TransformerTiny) else output[0]
        loss, _ = cross_entropy(
            hidden.flatten(0, 1).bfloat16(), model.embedding.weight, target.flatten(), 0.1
        )
        return torch.autograd.grad(loss, parameters, allow_unused=True)

    return compute_gradients


def create_encoding_task(model, compile_function, source, _target):
    return partial(run_inference, compile_function(model.encode), source)


def create_decoding_task(model, compile_function, source, target):
    previous = target[:, :1]
    if not isinstance(model, TransformerTiny):
        memory, state = run_inference(encode_source, model, source)
        return partial(run_inference, compile_function(decode_step), model, memory, state, previous)
    cache_shape = len(source), HEADS, target.shape[1], DIM // HEADS
    caches = [[source.new_zeros(cache_shape, dtype=torch.bfloat16) for _ in range(2)] for _ in range(LAYERS)]
    memories, position = run_inference(model.encode, source), source.new_zeros(1)
    return partial(run_inference, compile_function(model.step), memories, caches, previous, position)


def wrap_in_cuda_graph(task):
    def run_without_outputs():
        task()
        return ()

    return CudaGraphRunner(run_without_outputs, GPU)


# Each is a label, a task factory, the batch size, the source length and the target length.
ROWS = [
    ("Training step", create_training_task, 128, 32, 32),
    ("Training step", create_training_task, 16, MAX_LENGTH, 32),
    ("Training step", create_training_task, 2, MAX_LENGTH, MAX_LENGTH),
    ("Encoding", create_encoding_task, 64, 32, 32),
    ("Encoding", create_encoding_task, 16, MAX_LENGTH, 32),
    ("Decoding step", create_decoding_task, 64, 32, 32),
    ("Decoding step", create_decoding_task, 16, MAX_LENGTH, 32),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--only", type=int, choices=range(len(ROWS)))
    args = parser.parse_args()
    settings = {**(read_toml(args.config) if args.config else {}), "dropout": 0, "repair": 0}
    config = resolve_defaults(
        Config(**settings), CorpusSize(target_tokens=10**6, target_vocab_size=VOCAB_SIZE)
    )
    model = build_model(config, SimpleNamespace(vocab_size=VOCAB_SIZE, target_size=VOCAB_SIZE)).to(GPU)
    baseline = TransformerTiny(VOCAB_SIZE, MAX_LENGTH).to(GPU)
    compile_static = partial(torch.compile, dynamic=False)

    print(torch.cuda.get_device_name(), "| Milliseconds | Baseline | Without graphs | treeheap | Compiled |")
    rows = ROWS if args.only is None else [ROWS[args.only]]
    for label, create_task, batch_size, source_length, target_length in rows:
        source = torch.randint(2, VOCAB_SIZE, (batch_size, source_length), device=GPU)
        target = torch.randint(2, VOCAB_SIZE, (batch_size, target_length), device=GPU)
        baseline_task = create_task(baseline, compile_static, source, target)
        baseline_ms = measure_median_milliseconds(wrap_in_cuda_graph(baseline_task))
        eager_task = create_task(model, lambda function: function, source, target)
        tasks = [eager_task, wrap_in_cuda_graph(eager_task)]
        if args.compile:
            tasks.append(wrap_in_cuda_graph(create_task(model, compile_static, source, target)))
        cells = [f"{ms:.2f} ({baseline_ms / ms:.1f}x) |" for ms in map(measure_median_milliseconds, tasks)]
        shape = f"{batch_size} of {source_length:,} to {target_length:,}"
        print(f"| {label}, {shape} | {baseline_ms:.2f} |", *cells, flush=True)


if __name__ == "__main__":
    main()
