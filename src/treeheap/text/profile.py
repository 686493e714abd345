"""What a run records about the text of its training corpus."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from treeheap.errors import CorruptFileError

Level = Literal["sentence", "word", "sequence"]
LetterCase = Literal["lower", "upper", "mixed"]


@dataclass(frozen=True)
class StandIn:
    """A word that replaces a span for a model without placeholder tokens."""

    source: str
    target: str


@dataclass(frozen=True)
class TextProfile:
    """The facts about a corpus that decide how text is processed. All describe the source, unless named.

    Attributes:
        level: What one source is. A "sequence" is not natural text, and is only normalized.
        alphabet: The characters that the model reads as they are.
        is_decomposed: The tokenizer applies NFD, so a character is known if its parts are.
        keeps_space_runs: Repeated spaces are common, so they are not collapsed.
        drops_cjk_spaces: Sources are Chinese or Japanese without spaces, so spaces in such text are removed.
        is_latin: Sources are in the Latin script. Otherwise, an unknown Latin word is a name in any case.
        composes_targets: Training targets are converted to NFC.
        is_copy_task: Targets are similar to their sources, as in inflection and spelling normalization.
        language: The BCP 47 code, if known.
        case: "lower" or "upper" if the other case is absent or rare.
        keeps_capitals: Sources written in capitals are common, so they are not converted.
        restores_case: Case in the target is orthographic, unlike in a phonetic transcription.
        has_dotless_i: The source pairs I with ı and İ with i.
        target_has_dotless_i: The same for the target.
        words: Known words in their usual case, most frequent first, separated by spaces.
        has_all_words: `words` comes from the corpus, so a word that it lacks is rare.
        capitalizes_nouns: Most rare words are capitalized, as in German.
        protected_classes: The classes of span that the corpus copies; see `spans.SPAN_CLASSES`.
        has_placeholders: The model was trained on placeholder tokens.
        number_stand_ins: Replace numbers if the model has no placeholder tokens.
        term_stand_ins: Replace other word-like spans in that case.
        splits_sentences: Sources are single sentences, so lines are split at sentence boundaries.
        has_full_sentences: Most sources start with a capital and end with a period or the like.
        sentence_openers: Frequent first words of sentences that are otherwise in lower case.
        max_unit_length: The characters in the longest unit that a sentence-level model is given.
        max_words: The words in the longest unit of a word-level model; None if lines are never split.
        word_punctuation: The punctuation that occurs inside the words of a word-level corpus.
        feature_tags: The known tags, if sources are `text<TAB>tags`.
    """

    level: Level
    alphabet: str
    is_decomposed: bool = False
    keeps_space_runs: bool = False
    drops_cjk_spaces: bool = False
    is_latin: bool = True
    composes_targets: bool = False
    is_copy_task: bool = False
    language: str | None = None
    case: LetterCase = "mixed"
    keeps_capitals: bool = False
    restores_case: bool = False
    has_dotless_i: bool = False
    target_has_dotless_i: bool = False
    words: str = ""
    has_all_words: bool = True
    capitalizes_nouns: bool = False
    protected_classes: tuple[str, ...] = ()
    has_placeholders: bool = False
    number_stand_ins: tuple[StandIn, ...] = ()
    term_stand_ins: tuple[StandIn, ...] = ()
    splits_sentences: bool = True
    has_full_sentences: bool = True
    sentence_openers: tuple[str, ...] = ()
    max_unit_length: int = 1000
    max_words: int | None = 1
    word_punctuation: str = ""
    feature_tags: tuple[str, ...] | None = None

    @property
    def is_word_level(self) -> bool:
        return self.level == "word"

    @property
    def has_features(self) -> bool:
        return self.feature_tags is not None

    def to_bytes(self) -> bytes:
        """Return the content of a run's profile file, which the run's format version covers."""
        return msgspec.json.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> TextProfile:
        """Invert `to_bytes`. Raise CorruptFileError if `data` is not a profile."""
        try:
            return msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError as error:
            raise CorruptFileError(f"the run's text profile is invalid: {error}") from None
