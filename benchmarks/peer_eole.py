"""Trains and runs an eole Transformer of width 128, on the token ids of a treeheap tokenizer.

Like treeheap, it trains in bfloat16 if the CPU supports that, and otherwise in float32.
"""

import json
import re
import statistics
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import torch

from treeheap.runtime.devices import get_compute_dtype

PRECISION = "bf16" if get_compute_dtype(torch.device("cpu")) == torch.bfloat16 else "fp32"
LEARNING_RATE = 0.002  # better on validation than 0.001 and 0.005
FIRST_VOCABULARY_ID = 4


class TrainingResult(NamedTuple):
    parameters: int
    seconds: int
    tokens_per_second: float  # target tokens, over the second half of the steps


class Eole:
    """Runs the `eole` program next to the interpreter `python`, with its files in `directory`."""

    def __init__(self, python, directory, tokenizer, pairs):
        self._program = Path(python).absolute().with_name("eole")
        self._directory = directory
        self._tokenizer = tokenizer
        source_rows = [tokenizer.source.encode(source) for source, _ in pairs]
        target_rows = [tokenizer.target.encode(target) for _, target in pairs]
        self._write_rows("source", source_rows)
        self._write_rows("target", target_rows)
        counts = Counter(token_id for row in source_rows + target_rows for token_id in row)
        token_ids = range(FIRST_VOCABULARY_ID, tokenizer.vocab_size)
        self._write_rows("vocab", [(token_id, counts[token_id] + 1) for token_id in token_ids])

    def train(self, encoder_layers, decoder_layers, steps, dropout):
        model = {
            "architecture": "transformer",
            "hidden_size": 128,
            "transformer_ff": 256,
            "heads": 4,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "encoder": {"layers": encoder_layers},
            "decoder": {"layers": decoder_layers},
            "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalInterleaved"},
        }
        training = {
            "model_path": "model",
            "train_steps": steps,
            "save_checkpoint_steps": 0,
            "num_workers": 0,
            "batch_type": "tokens",
            "batch_size": 2048,
            "bucket_size": 32768,
            "normalization": "tokens",
            "compute_dtype": PRECISION,
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,
            "optim": "adamw",
            "adam_beta2": 0.98,
            "learning_rate": LEARNING_RATE,
            "max_grad_norm": 1,
            "decay_method": "cosine",
            "warmup_steps": steps // 8,
            "param_init_method": "xavier_uniform",
            "dropout": [dropout],
            "attention_dropout": [0.0],
            "label_smoothing": 0.1,
        }
        config = {
            "src_vocab": "vocab",
            "share_vocab": True,
            "report_every": 25,
            "data": {"corpus_1": {"path_src": "source", "path_tgt": "target"}},
            "seed": 1,
            "model": model,
            "training": training,
        }
        (self._directory / "eole.yaml").write_text(json.dumps(config))
        log = self._run_eole("train", "-config", "eole.yaml")
        rates, seconds = zip(*re.findall(r"\d+/\s*(\d+) tok/s;\s*(\d+) sec", log), strict=True)
        return TrainingResult(
            parameters=int(re.search(r"number of parameters: (\d+)", log)[1]),
            seconds=int(seconds[-1]),
            tokens_per_second=statistics.mean(map(int, rates[len(rates) // 2 :])),
        )

    def translate(self, texts):
        self._write_rows("input", map(self._tokenizer.source.encode, texts))
        file_options = "-model_path", "model", "-src", "input", "-output", "output"
        search_options = "-beam_size", "5", "-max_length", "80", "-self_attn_backend", "pytorch"
        self._run_eole("predict", *file_options, *search_options, "-compute_dtype", "fp32")
        rows = map(str.split, (self._directory / "output").read_text().splitlines())
        return [self._tokenizer.target.decode(int(word) for word in row if word.isdigit()) for row in rows]

    def _write_rows(self, name, rows):
        (self._directory / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

    def _run_eole(self, *arguments):
        result = subprocess.run(
            [self._program, *arguments], cwd=self._directory, capture_output=True, text=True
        )
        log = result.stdout + result.stderr
        if result.returncode:
            raise SystemExit(log)
        return log
