"""Loads the text pipeline and the stored entries of a run."""

from treeheap.data.profiles import derive_profile
from treeheap.runs.run import LEXICON, TEXT_PROFILE, Run
from treeheap.text.lexicon import Lexicon
from treeheap.text.pipeline import TextPipeline
from treeheap.text.profile import TextProfile


def load_pipeline(run: Run) -> TextPipeline:
    """Return the pipeline of `run`. For a format-1 run, it is derived from the tokenizer."""
    if TEXT_PROFILE in run.files:
        return TextPipeline(TextProfile.from_bytes(run.read(TEXT_PROFILE)))
    return TextPipeline(derive_profile(run.tokenizer, run.corpus.source_case, run.corpus.longest_source))


def load_lexicon(run: Run) -> Lexicon | None:
    """Return the entries that `run` stores, or None if it stores none."""
    return Lexicon.from_bytes(run.read(LEXICON)) if LEXICON in run.files else None
