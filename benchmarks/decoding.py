"""Translation speed from text to text, beside CTranslate2 in int8.

    python benchmarks/decoding.py RUN SOURCES --peers PEERS/bin/python

CTranslate2 uses the run's tokenizer and vocabulary size, once in the shape of Transformer-Tiny and once in
the run's. It generates as many tokens as the run does: batches are sorted by output length and forced to
their mean length, so no row waits for a longer one. The systems alternate, and the fastest round counts.
"""

import argparse
import json
import statistics
import subprocess
import time
from contextlib import closing
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import treeheap
from treeheap.readers.text import read_lines

# Each is a label, a beam size and a batch size.
SCENARIOS = (("Greedy, batches of 64", 1, 64), ("Beam 5", 5, 64), ("Greedy, one at a time", 1, 1))
MAX_UNBATCHED_LINES = 300


class ModelShape(NamedTuple):
    encoder_layers: int
    decoder_layers: int
    dim: int
    feed_forward: int


TRANSFORMER_TINY = ModelShape(4, 4, 128, 256)


class CTranslate2Client:
    """Runs `peer_ctranslate2.py` with the interpreter `python`, and exchanges JSON lines with it."""

    def __init__(self, python, tokenizer, shape, threads):
        command = [python, Path(__file__).with_name("peer_ctranslate2.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._send_message(
            sentencepiece=tokenizer.source.pre_tokenizer.model.hex(),
            vocab_size=tokenizer.vocab_size,
            shape=shape,
            threads=threads,
        )

    def time_batches(self, batches, beam):
        """Return the seconds to translate `batches`, each a list of texts and an output length."""
        self._send_message(batches=batches, beam=beam)
        return float(self._process.stdout.readline())

    def time_tokens(self, text, length):
        """Return the seconds from the start of greedy decoding to each of `length` output tokens."""
        self._send_message(text=text, length=length)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()

    def _send_message(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)


def build_peer_batches(translator, texts, beam, batch_size):
    """Return batches of `texts` sorted by the run's output length, each with its mean output length."""
    output_lengths = [len(n_best[0].ids) + 1 for n_best in translator.n_best(texts, beam=beam)]
    batches = []
    for batch in batched(sorted(zip(output_lengths, texts, strict=True)), batch_size, strict=False):
        lengths, batch_texts = zip(*batch, strict=True)
        batches.append((batch_texts, round(statistics.fmean(lengths))))
    return batches


def time_translation(translator, texts, beam, batch_size):
    calls = [texts] if batch_size > 1 else [[text] for text in texts]
    start_time = time.perf_counter()
    for call_texts in calls:
        translator.translate(call_texts, beam=beam, batch_size=batch_size)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("sources")
    parser.add_argument("--peers", required=True, help="a Python that has ctranslate2 and sentencepiece")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    translator = treeheap.load(args.run, threads=args.threads, device="cpu")
    lines = list(read_lines(args.sources))
    config = translator.run.config
    run_shape = ModelShape(config.encoder_layers, config.decoder_layers, config.dim, config.feed_forward)

    def start_peer(shape):
        return closing(CTranslate2Client(args.peers, translator.tokenizer, shape, args.threads))

    print(
        "| Sentences per second | treeheap | CTranslate2, Tiny | CTranslate2, same shape |\n|---|---|---|---|"
    )
    with start_peer(TRANSFORMER_TINY) as tiny_peer, start_peer(run_shape) as same_shape_peer:
        for label, beam, batch_size in SCENARIOS:
            texts = lines if batch_size > 1 else lines[:MAX_UNBATCHED_LINES]
            batches = build_peer_batches(translator, texts, beam, batch_size)
            rounds = [
                (
                    time_translation(translator, texts, beam, batch_size),
                    tiny_peer.time_batches(batches, beam),
                    same_shape_peer.time_batches(batches, beam),
                )
                for _ in range(args.rounds)
            ]
            rate, *peer_rates = (len(texts) / min(seconds) for seconds in zip(*rounds, strict=True))
            peer_cells = [f"{peer_rate:,.0f} ({rate / peer_rate:.1f}x) |" for peer_rate in peer_rates]
            print(f"| {label} | {rate:,.0f} |", *peer_cells)


if __name__ == "__main__":
    main()
