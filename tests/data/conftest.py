import random

import pytest


@pytest.fixture(scope="session")
def dictionary():
    """A word-for-word translation between two invented languages."""
    syllables = [consonant + vowel for consonant in "bdgklm" for vowel in "aeiou"]
    words = [first + second for first in syllables[:10] for second in syllables[10:]]
    return {word: word[::-1].translate(str.maketrans("bdgklmaeiou", "fhnprsyäöüå")) for word in words}


@pytest.fixture(scope="session")
def parallel_pairs(dictionary):
    """Sentences without a repeated word, in which translation swaps the first two words."""
    rng = random.Random(0)
    pairs = []
    for _ in range(800):
        words = rng.sample(list(dictionary), rng.randint(4, 9))
        translated = [dictionary[word] for word in (words[1], words[0], *words[2:])]
        pairs.append((" ".join(words) + ".", " ".join(translated) + "."))
    return pairs
