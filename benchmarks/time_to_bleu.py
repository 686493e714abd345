"""Training time to 35 cased BLEU on Multi30k's validation pairs, with beam 5.

    python benchmarks/time_to_bleu.py DATA --peers PEERS/bin/python [--config RECIPE...]

Each attempt trains a complete schedule from scratch, and a system stops at its first success. treeheap's
schedules are in epochs; eole trains Transformer-Tiny for a number of steps. OMP_NUM_THREADS applies to both.
"""

import argparse
import tempfile
from pathlib import Path

import sacrebleu
from common import get_corpus_paths
from peer_eole import Eole

import treeheap
from treeheap.config.conversion import read_toml
from treeheap.data.corpus import read_corpus
from treeheap.data.tokenizer import learn_tokenizer

TARGET_BLEU = 35


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="a Python that has eole and aiohttp")
    parser.add_argument("--config", type=Path, nargs="*", default=[], help="recipes to time too")
    parser.add_argument("--treeheap", type=int, nargs="*", default=[3, 4, 5, 6])
    parser.add_argument("--transformer", type=int, nargs="*", default=[3, 4, 5, 6, 8])
    parser.add_argument("--eole", type=int, nargs="*", default=[1000, 2000, 4000])
    args = parser.parse_args()
    train = list(read_corpus(get_corpus_paths("multi30k", args.data, "train")))
    valid = list(read_corpus(get_corpus_paths("multi30k", args.data, "valid")))
    sources, references = zip(*valid, strict=True)

    def report_bleu(name, seconds, system):
        bleu = sacrebleu.corpus_bleu(system.translate(sources), [references]).score
        print(f"| {name} | {seconds:.0f} | {bleu:.1f} |", flush=True)
        return bleu

    print("| System | Seconds | BLEU |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        systems = {model: {"model": model} for model in ("treeheap", "transformer")}
        systems |= {path.name: {**read_toml(path), "minutes": None} for path in args.config}
        for name, settings in systems.items():
            for epochs in getattr(args, settings.get("model", "treeheap")):
                run_directory = Path(directory, f"{name}-{epochs}")
                summary = treeheap.train(
                    train, run_directory, valid=valid, epochs=epochs, export=False, **settings
                )
                translator = treeheap.load(run_directory)
                if report_bleu(f"{name}, {epochs} epochs", summary["seconds"], translator) >= TARGET_BLEU:
                    break
        tokenizer = learn_tokenizer(*zip(*train, strict=True))
        for steps in args.eole:
            eole = Eole(args.peers, Path(tempfile.mkdtemp(dir=directory)), tokenizer, train)
            result = eole.train(encoder_layers=4, decoder_layers=4, steps=steps, dropout=0.1)
            if report_bleu(f"eole, {steps} steps", result.seconds, eole) >= TARGET_BLEU:
                break


if __name__ == "__main__":
    main()
