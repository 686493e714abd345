"""Time to the first token, and per later token, for a source of 4,096 tokens on one thread.

    python benchmarks/long_source.py RUN SOURCES --peers PEERS/bin/python [--walk 8 64]

The source is the concatenated lines of SOURCES. The baseline is Transformer-Tiny in CTranslate2 with int8.
The systems alternate, and the fastest round counts.
"""

import argparse
import time
from contextlib import closing
from functools import partial

import numpy as np
from decoding import TRANSFORMER_TINY, CTranslate2Client

import treeheap
from treeheap.data.batching import encode_source_text, pad_batch
from treeheap.data.tokenizer import EOS
from treeheap.readers.text import read_lines

SOURCE_TOKENS = 4096
LATER_TOKENS = 200
ROUND_COUNT = 6


def time_tokens(translator, walk, text, token_count):
    """Return the seconds from the start of greedy decoding to each output token."""
    start_time, seconds = time.perf_counter(), []
    engine = translator.generator.get_engine(walk, SOURCE_TOKENS)
    memory, state = engine.encode(pad_batch([encode_source_text(translator.tokenizer, text)], SOURCE_TOKENS))
    previous = np.array([[EOS]])
    for _ in range(token_count):
        log_probs, state = engine.step(memory, state, previous)
        previous = np.asarray(log_probs).argmax(-1, keepdims=True)
        seconds.append(time.perf_counter() - start_time)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("sources")
    parser.add_argument("--peers", required=True, help="a Python that has ctranslate2 and sentencepiece")
    parser.add_argument("--walk", type=int, nargs="+", default=[8, 64])
    args = parser.parse_args()
    translator = treeheap.load(args.run, threads=1, device="cpu")
    tokenizer = translator.tokenizer
    text = tokenizer.decode(tokenizer.encode(" ".join(read_lines(args.sources)))[: SOURCE_TOKENS - 1])
    with closing(CTranslate2Client(args.peers, tokenizer, TRANSFORMER_TINY, threads=1)) as peer:
        timers = {
            "treeheap, every node": partial(time_tokens, translator, None, text),
            **{
                f"treeheap, `--walk {walk}`": partial(time_tokens, translator, walk, text)
                for walk in args.walk
            },
            "CTranslate2, Tiny": partial(peer.time_tokens, text),
        }
        rounds = [[timer(1 + LATER_TOKENS) for timer in timers.values()] for _ in range(ROUND_COUNT)]
    elapsed_ms = 1000 * np.array(rounds)
    first_token_ms = elapsed_ms[..., 0].min(0)
    later_token_ms = np.diff(elapsed_ms).mean(-1).min(0)
    print("| Milliseconds | First token | Each later token |\n|---|---|---|")
    for name, first_ms, later_ms in zip(timers, first_token_ms, later_token_ms, strict=True):
        print(f"| {name} | {first_ms:.0f} | {later_ms:.2f} |")


if __name__ == "__main__":
    main()
