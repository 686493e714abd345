"""The units of scoring (words and symbols), which depend on the writing system of the references."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from treeheap.evidence.ngrams import Symbols, to_code_points

HAN_RANGES = ((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF))
OTHER_UNSPACED_RANGES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # the Tai scripts, Buginese
    (0x1B00, 0x1B7F),  # Balinese
    (0x3040, 0x30FF),  # hiragana, katakana
    (0xA000, 0xA4CF),  # Yi
    (0xA980, 0xA9DF),  # Javanese
    (0xFF66, 0xFF9F),  # half-width katakana
)


def select_bleu_tokenizer(references: Sequence[str]) -> str:
    """Return a sacreBLEU tokenizer name: `zh` for Chinese, `char` for other unspaced scripts, else `13a`."""
    code_points = to_code_points("".join(references))
    han_count = _count_in_ranges(code_points, HAN_RANGES)
    other_count = _count_in_ranges(code_points, OTHER_UNSPACED_RANGES)
    # One such character corresponds to about one short word, so a fifth of the text outweighs Latin names.
    if 5 * (han_count + other_count) <= np.count_nonzero(code_points > ord(" ")):
        return "13a"
    return "zh" if han_count > 9 * other_count else "char"


def _count_in_ranges(code_points: np.ndarray, ranges: Sequence[tuple[int, int]]) -> int:
    return sum(int(np.count_nonzero((code_points >= low) & (code_points <= high))) for low, high in ranges)


def has_spaced_symbols(references: Sequence[str]) -> bool:
    """Return whether spaces separate the symbols of `references`, as in `K AE T`."""
    split_lines = [reference.split() for reference in references]
    if 2 * sum(len(parts) > 1 for parts in split_lines) <= len(split_lines):
        return False
    # Thai has spaces between phrases, and Chinese around foreign words, but those parts are long.
    has_short_parts = sum(map(len, chain.from_iterable(split_lines))) <= 3 * sum(map(len, split_lines))
    return has_short_parts or select_bleu_tokenizer(references) == "13a"


def select_symbol_splitter(references: Sequence[str]) -> Callable[[str], Symbols]:
    """Return the function from a text to its symbols: space-separated parts, or else characters."""
    return str.split if has_spaced_symbols(references) else str.strip


def is_word_list(texts: Sequence[str]) -> bool:
    """Return whether at least nine tenths of `texts` are single words, in a script that separates words."""
    single_word_count = sum(len(text.split()) == 1 for text in texts)
    return 10 * single_word_count >= 9 * len(texts) and select_bleu_tokenizer(texts) == "13a"


def remove_whitespace(line: str) -> str:
    """Return `line` without any whitespace."""
    return "".join(line.split())


def build_word_splitter(tokenizer_name: str) -> Callable[[str], Symbols]:
    """Return a function that splits a line as the named sacreBLEU tokenizer does, with a cache per word."""
    from sacrebleu import BLEU

    if tokenizer_name == "char":
        return remove_whitespace
    tokenize = BLEU(tokenize=tokenizer_name).tokenizer
    is_chinese = tokenizer_name == "zh"
    find_words = re.compile(r"[一-龥]|[^\s一-龥]+").findall if is_chinese else str.split

    @cache
    def tokenize_word(word: str) -> Symbols:
        if len(word) == 1 or (word.isalnum() and not is_chinese):
            return (word,)
        if word[-1] in ".,?!" and word[:-1].isalpha():
            return (*tokenize_word(word[:-1]), word[-1])
        return tokenize(f"x {word} x").split()[1:-1] if is_chinese else tokenize(word).split()

    def split_line(line: str) -> list[str]:
        # Two rules need context: `13a` joins hyphenated line breaks, and `zh` treats line ends specially.
        if "\n" in line or (is_chinese and line.strip() != line.strip().strip(".,")):
            return tokenize(line.rstrip()).split()
        return list(chain.from_iterable(map(tokenize_word, find_words(line))))

    return split_line
