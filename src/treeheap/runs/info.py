"""`treeheap.info`: describes a run without loading its model."""

from typing import Literal, TypedDict

from treeheap.data.tokenizer import FIRST_TOKEN
from treeheap.runs.records import TrainingSummary
from treeheap.runs.run import SOURCES, STEP, TEXT_PROFILE, Run
from treeheap.runs.text import load_lexicon, load_pipeline
from treeheap.storage.files import StrPath


class StoredTrainingData(TypedDict):
    """The parts of the training data that anyone who has the run can read or test for."""

    vocabulary_tokens: int
    source_words: int
    lexicon_entries: int  # sources, each with all its targets
    source_hashes: int  # format-1 runs only


class RunInfo(TrainingSummary):
    """The result of `treeheap.info`, and the output of `treeheap info --json`."""

    state: Literal["untrained", "unfinished", "finished"]
    exported: bool
    bytes: int
    model: str
    ensemble: int
    distilled: bool
    beam: int  # the default width
    source_language: str | None
    target_language: str | None
    source_tokenizer: str
    target_tokenizer: str
    vocab_size: int
    word_level: bool
    features: bool
    pairs: int
    valid_pairs: int
    training_data: StoredTrainingData


def info(run: StrPath) -> RunInfo:
    """Describe a run: its languages, tokenizer, size, state, scores and the training data that it contains.

    Args:
        run: A run directory or a zipped run. It may be unfinished.

    Raises:
        TreeheapError: `run` is not a run, or is damaged.
    """
    opened = Run.open(run)
    config, tokenizer, profile = opened.config, opened.tokenizer, load_pipeline(opened).profile
    file_sizes = {name: len(opened.read(name)) for name in opened.files}
    lexicon = load_lexicon(opened)
    return RunInfo(
        **opened.get_summary(),
        state=_get_state(opened),
        exported=STEP in opened.files,
        bytes=sum(file_sizes.values()),
        model=config.model,
        ensemble=config.ensemble,
        distilled=opened.distilled_from is not None,
        beam=config.beam,
        source_language=config.source_language,
        target_language=config.target_language,
        source_tokenizer=tokenizer.source.pre_tokenizer.kind,
        target_tokenizer=tokenizer.target.pre_tokenizer.kind,
        vocab_size=tokenizer.vocab_size,
        word_level=profile.is_word_level,
        features=profile.has_features,
        pairs=opened.corpus.pairs,
        valid_pairs=opened.corpus.valid_pairs,
        training_data=StoredTrainingData(
            vocabulary_tokens=tokenizer.vocab_size - FIRST_TOKEN,
            source_words=len(profile.words.split()) if TEXT_PROFILE in opened.files else 0,
            lexicon_entries=0 if lexicon is None else len(lexicon),
            source_hashes=file_sizes.get(SOURCES, 0) // 8,
        ),
    )


def _get_state(run: Run) -> Literal["untrained", "unfinished", "finished"]:
    if run.progress.finished:
        return "finished"
    return "unfinished" if run.progress.step else "untrained"
