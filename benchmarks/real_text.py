"""Measures how a run handles real text, and prints a Markdown table.

    python benchmarks/real_text.py RUN val.en val.de       a sentence-level run
    python benchmarks/real_text.py RUN dev.tsv             a word-level run

The corpus must not be one that the run was trained on. Times are CPU seconds on one thread.
"""

import argparse
import compileall
import logging
import random
import resource
import string
import subprocess
import sys
import time
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from scipy.stats import mannwhitneyu, spearmanr

import treeheap
from treeheap.data.batching import encode_source_text
from treeheap.data.corpus import read_corpus
from treeheap.inference.options import DecodingOptions
from treeheap.text.scripts import is_cjk, is_unspaced

INJECTED_SENTENCE_COUNT = 500
SENTENCES_PER_LINE = 5
BEST_ONLY = DecodingOptions(lexicon=False, n_best=1)


def print_row(name, value):
    print(f"| {name} | {value} |", flush=True)


def measure_seconds(function, repeat_count=3):
    times = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def generate_letters(rng, length):
    return "".join(rng.choices(string.ascii_lowercase, k=length))


def generate_name(rng):
    syllables = (rng.choice("bdgkmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(3, 4)))
    return "".join(syllables).capitalize()


SPAN_GENERATORS = {
    "numbers": lambda rng: str(rng.randrange(100, 100_000)),
    "names": lambda rng: f"{generate_name(rng)} {generate_name(rng)}",
    "URLs": lambda rng: (
        f"https://{generate_letters(rng, 6)}.example/{generate_letters(rng, 4)}?id={rng.randrange(99)}"
    ),
    "placeholders": lambda rng: rng.choice(["%s", "%d", "%1$s", "{0}", f"{{{generate_letters(rng, 5)}}}"]),
}


def insert_span(sentence, span, rng):
    """Insert `span` at a random word boundary, or between any two characters of an unspaced script."""
    offsets = [
        index for index, character in enumerate(sentence) if character == " " or is_unspaced(character)
    ]
    offset = rng.choice(offsets or [0])
    return f"{sentence[:offset]} {span} {sentence[offset:].lstrip()}".lstrip()


def vary_spaces(sentence, rng):
    spaces = [" ", "  ", "\u00a0", "\u2009", "\u202f", " \u200b"]
    return "".join(rng.choice(spaces) if character == " " else character for character in sentence)


def join_groups(sentences):
    separator = "" if is_cjk(sentences[0][0]) else " "
    starts = range(0, len(sentences), SENTENCES_PER_LINE)
    return [separator.join(sentences[start : start + SENTENCES_PER_LINE]) for start in starts]


def measure_sentence_quality(translator, sources, targets, outputs):
    tokenizer = "zh" if sum(is_cjk(target[0]) for target in targets) > len(targets) / 2 else "13a"

    def compute_bleu(hypotheses, references=targets, lowercase=False):
        return BLEU(tokenize=tokenizer, lowercase=lowercase).corpus_score(hypotheses, [references]).score

    raw_outputs = translator.translate(sources, raw=True)
    print_row("BLEU; with `--raw`", f"{compute_bleu(outputs):.2f}; {compute_bleu(raw_outputs):.2f}")
    # Both are scored as joined lines, since joining alone changes the n-gram counts.
    line_outputs = translator.translate(join_groups(sources))
    scores = [compute_bleu(lines, join_groups(targets)) for lines in (line_outputs, join_groups(outputs))]
    print_row("BLEU, five sentences per line; one per line", "{:.2f}; {:.2f}".format(*scores))
    variants = [translator.translate(map(convert, sources)) for convert in (str.upper, string.capwords)]
    scores = [compute_bleu(hypotheses, lowercase=True) for hypotheses in (*variants, outputs)]
    print_row(
        "Case-insensitive BLEU in capitals; in title case; as written",
        "{:.2f}; {:.2f}; {:.2f}".format(*scores),
    )


def measure_equivalent_inputs(translator, sources, outputs, rng):
    counts = []
    for variants in (
        [unicodedata.normalize("NFD", source) for source in sources],
        [vary_spaces(source, rng) for source in sources],
    ):
        variant_outputs = translator.translate(variants, lexicon=False)
        counts.append(sum(map(str.__ne__, variant_outputs, outputs, strict=True)))
    print_row("Outputs that change in NFD; with odd spaces", f"{counts[0]}; {counts[1]} of {len(sources):,}")


def measure_protected_spans(translator, sources, targets, outputs, rng):
    sources, targets, outputs = (side[:INJECTED_SENTENCE_COUNT] for side in (sources, targets, outputs))
    clean_chrf = CHRF().corpus_score(outputs, [targets]).score
    for name, generate_span in SPAN_GENERATORS.items():
        spans = [generate_span(rng) for _ in sources]
        injected = translator.translate(insert_span(*pair, rng) for pair in zip(sources, spans, strict=True))
        survivor_count = sum(output.count(span) == 1 for output, span in zip(injected, spans, strict=True))
        remainders = [output.replace(span, "") for output, span in zip(injected, spans, strict=True)]
        change = CHRF().corpus_score(remainders, [targets]).score - clean_chrf
        print_row(
            f"Random {name}: kept; chrF change of the rest",
            f"{survivor_count} of {len(spans)}; {change:+.2f}",
        )


def measure_confidence(results, references, is_word_level):
    confidences = np.array([result.confidence for result in results])
    if not is_word_level:
        scores = [CHRF().sentence_score(result.text, references[result.source]).score for result in results]
        correlation = spearmanr(confidences, scores).statistic
        value = f"{confidences.mean():.3f}; {np.mean(scores) / 100:.3f}; {correlation:.2f}"
        print_row("Mean confidence; mean sentence chrF / 100; their Spearman correlation", value)
        return
    is_right = np.array([result.text in references[result.source] for result in results])
    right, wrong = confidences[is_right], confidences[~is_right]
    print_row(
        "Word accuracy of the network; mean confidence", f"{is_right.mean():.3f}; {confidences.mean():.3f}"
    )
    print_row(
        "AUROC of the confidence", f"{mannwhitneyu(right, wrong).statistic / len(right) / len(wrong):.3f}"
    )
    bins = np.array_split(np.argsort(confidences), 10)
    error = np.mean([abs(confidences[rows].mean() - is_right[rows].mean()) for rows in bins])
    print_row("Expected calibration error, 10 bins of equal size", f"{error:.3f}")


def measure_speed(translator, sources):
    def translate_without_pipeline(options):
        ids = [encode_source_text(translator.tokenizer, source) for source in sources]
        results = translator.generator.generate(ids, options)
        return [translator.tokenizer.target.decode(hypotheses[0].ids) for hypotheses in results]

    for beam in (1, 5):
        options = replace(BEST_ONLY, beam=beam, confidence=False)
        seconds = measure_seconds(lambda options=options: translator.translate_lines(sources, options))
        baseline = measure_seconds(lambda options=options: translate_without_pipeline(options))
        value = f"{len(sources) / seconds:,.0f}; {len(sources) / baseline:,.0f}"
        print_row(f"Lines per second with beam {beam}; the tokenizer and search alone", value)
    lines = [" ".join(sources)[:length] for length in (4000, 16_000)]
    times = [
        measure_seconds(lambda line=line: translator.translate([line], lexicon=False), 1) for line in lines
    ]
    print_row(
        f"Seconds for a line of {len(lines[0]):,} characters; of {len(lines[1]):,}",
        "{:.2f}; {:.2f}".format(*times),
    )


def measure_cold_start(run, source):
    compileall.compile_dir(Path(treeheap.__file__).parent, quiet=1)  # as an installer does
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "treeheap", "translate", run, "--device", "cpu", "--no-lexicon"]
        subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    print_row("Seconds for `treeheap translate` on one line, from a cold start", f"{min(times):.2f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--columns")
    parser.add_argument("--no-speed", action="store_true", help="measure quality only")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    references = defaultdict(list)
    for source, target in read_corpus(arguments.corpus, columns=arguments.columns):
        references[source].append(target)
    sources, targets = list(references), [alternatives[0] for alternatives in references.values()]
    translator, rng = treeheap.load(arguments.run, threads=1, device="cpu"), random.Random(0)
    is_word_level = translator.pipeline.profile.is_word_level
    results = translator.translate_lines(sources, BEST_ONLY)
    outputs = [result.text for result in results]
    print("| Measure | Result |\n|---|---|")
    if not is_word_level:
        measure_sentence_quality(translator, sources, targets, outputs)
        measure_protected_spans(translator, sources, targets, outputs, rng)
    measure_equivalent_inputs(translator, sources, outputs, rng)
    measure_confidence(results, references, is_word_level)
    warning_counts = Counter(warning.kind for result in results for warning in result.warnings)
    print_row(
        "Lines with a warning", ", ".join(f"{kind} {count}" for kind, count in warning_counts.items()) or 0
    )
    if not arguments.no_speed:
        measure_speed(translator, sources)
        measure_cold_start(arguments.run, sources[0])


if __name__ == "__main__":
    main()
