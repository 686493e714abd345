"""The one entry point for text processing, shared by training, validation and translation."""

from collections.abc import Sequence

from treeheap.text.glossary import Glossary
from treeheap.text.lexicon import Lexicon
from treeheap.text.normalization import compose_text
from treeheap.text.profile import TextProfile
from treeheap.text.sentences import SentenceProcessor
from treeheap.text.units import Line, Unit
from treeheap.text.words import WordProcessor


class TextPipeline:
    """Converts between users' text and the text of a model, as `profile` prescribes. Thread-safe.

    To translate a line, call `split_line`, pass the `text` of each unit without `entries` to the model,
    call `restore_unit` on each output, and `join_line` on the results.
    """

    def __init__(self, profile: TextProfile) -> None:
        self.profile = profile
        self._processor = (
            SentenceProcessor(profile) if profile.level == "sentence" else WordProcessor(profile)
        )

    def __reduce__(self) -> tuple[type[TextPipeline], tuple[TextProfile]]:
        return TextPipeline, (self.profile,)

    def split_line(self, text: str, glossary: Glossary | None = None, lexicon: Lexicon | None = None) -> Line:
        """Split a line into the units that the model was trained on, in time linear in its length.

        Args:
            text: One line of input.
            glossary: Terms whose translation is prescribed.
            lexicon: The stored entries of a word-level run; None to use the network for every word.

        Returns:
            The units and what lies between them. A blank or copied line has no units.
        """
        if not text or text.isspace():
            return Line((), ("",))
        if isinstance(self._processor, SentenceProcessor):
            return self._processor.split_line(text, glossary)
        return self._processor.split_line(text, glossary, lexicon)

    def restore_unit(self, unit: Unit, output: str) -> str:
        """Return the model's decoded `output` for `unit` with its spans, each exactly once, and its case."""
        return self._processor.restore_unit(unit, output)

    def join_line(self, line: Line, outputs: Sequence[str]) -> str:
        """Return the output for `line`, given the final output of each of its units."""
        if isinstance(self._processor, SentenceProcessor):
            return self._processor.join_outputs(line.separators, outputs)
        if not self.profile.is_copy_task:
            return " ".join(filter(None, outputs))
        pairs = zip(outputs, line.separators[1:], strict=True)
        return line.separators[0] + "".join(output + separator for output, separator in pairs)

    def prepare_pair(self, source: str, target: str) -> tuple[str, str]:
        """Return a pair as the model is trained and validated on it: one unit, with shared spans masked."""
        return self._processor.prepare_pair(source, self.prepare_target(target))

    def prepare_target(self, target: str) -> str:
        """Return `target` in the normalization form of the corpus, with no span masked."""
        return compose_text(target) if self.profile.composes_targets else target

    def prepare_source(self, source: str) -> str:
        """Return `source` as one unit, normalized and in the case of the corpus, with no span masked."""
        if isinstance(self._processor, SentenceProcessor):
            return self._processor.prepare_source(source)
        return self._processor.prepare_pair(source, "")[0]
