"""Score a Multi30k run on test 2016 with the protocol of Transformer-Tiny's published 41.02.

    python benchmarks/published_bleu.py RUN DATA --peers PEERS/bin/python

Outputs of the run's default beam, usually 5, are lowercased, and then normalized and tokenized by sacremoses.
"""

import argparse
import json
import subprocess
from pathlib import Path

import sacrebleu
from common import get_corpus_paths

import treeheap
from treeheap.data.corpus import read_corpus

MOSES_SCRIPT = """
import json, sys, sacremoses
normalize = sacremoses.MosesPunctNormalizer("de").normalize
tokenize = sacremoses.MosesTokenizer("de").tokenize
json.dump([tokenize(normalize(line.lower()), return_str=True) for line in json.load(sys.stdin)], sys.stdout)
"""


def tokenize_with_moses(python, lines):
    return json.loads(
        subprocess.check_output([python, "-c", MOSES_SCRIPT], input=json.dumps(lines), text=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="a Python that has sacremoses")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    sources, references = zip(*read_corpus(get_corpus_paths("multi30k", args.data, args.split)), strict=True)
    outputs = tokenize_with_moses(args.peers, treeheap.load(args.run).translate(sources))
    references = tokenize_with_moses(args.peers, references)
    print(sacrebleu.corpus_bleu(outputs, [references], tokenize="none", force=True))


if __name__ == "__main__":
    main()
