"""How a corpus writes each of its source words."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from treeheap.text.case import convert_to_lower
from treeheap.text.scripts import CASED_WORD

_MIN_LEARNED_NAME_COUNT = 20  # a model copies a name reliably only if it has seen it about this often


@dataclass
class WordStatistics:
    """The occurrences of one word, in any case."""

    lower_form: str
    inner_forms: Counter[str]  # the occurrences that do not start a sentence
    count: int = 0
    copy_count: int = 0  # capitalized occurrences that the target has too

    @property
    def usual_form(self) -> str:
        return self.inner_forms.most_common(1)[0][0] if self.inner_forms else self.lower_form

    def is_rare_name(self) -> bool:
        return self.count < _MIN_LEARNED_NAME_COUNT and self.copy_count >= 0.8 * self.count

    def is_sentence_opener(self, sentence_count: int) -> bool:
        initial_count = self.count - self.inner_forms.total()
        capitalized_count = self.inner_forms.total() - self.inner_forms[self.lower_form]
        is_frequent = initial_count >= max(0.003 * sentence_count, 10)
        return is_frequent and self.usual_form.islower() and capitalized_count <= 0.05 * initial_count


def count_words(sources: Iterable[str], targets: Iterable[str], has_dotless_i: bool) -> list[WordStatistics]:
    """Return the statistics of each source word, ignoring case, most frequent first."""
    form_counts: Counter[str] = Counter()
    inner_counts: Counter[str] = Counter()
    copy_counts: Counter[str] = Counter()
    for source, target in zip(sources, targets, strict=True):
        words = CASED_WORD.findall(source)
        form_counts.update(words)
        if not source.isupper():
            inner_counts.update(words[1:])
        copy_counts.update(word for word in words if not word.islower() and word in target)
    statistics: dict[str, WordStatistics] = {}
    for form, count in form_counts.items():
        lower_form = convert_to_lower(form, has_dotless_i)
        word = statistics.setdefault(lower_form.casefold(), WordStatistics(lower_form, Counter()))
        word.count += count
        word.copy_count += copy_counts[form]
        if inner_counts[form]:
            word.inner_forms[form] = inner_counts[form]
    return sorted(statistics.values(), key=lambda word: -word.count)
