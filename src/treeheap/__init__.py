"""Sequence-to-sequence models on a reversible binary tree, after Houming818's TreeHeap articles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treeheap.claims.runner import run_claim as run_claim
    from treeheap.config.schema import Config as Config
    from treeheap.data.corpus import read_corpus as read_corpus
    from treeheap.demo_workflow import demo as demo
    from treeheap.errors import TreeheapError as TreeheapError
    from treeheap.evidence.audit import audit as audit
    from treeheap.evidence.compare import compare as compare
    from treeheap.evidence.evaluate import evaluate as evaluate
    from treeheap.evidence.heap_view import hold as hold
    from treeheap.evidence.score import score as score
    from treeheap.heap.fold import Fold as Fold
    from treeheap.inference.lexicon import build_lexicon as build_lexicon
    from treeheap.inference.translator import Translator as Translator
    from treeheap.inference.translator import load as load
    from treeheap.models.base import Model as Model
    from treeheap.runs.info import info as info
    from treeheap.server.serve import serve as serve
    from treeheap.training.distill import distill as distill
    from treeheap.training.train import train as train

# Each name is imported on first access, so that translating never imports PyTorch.
_MODULES_BY_NAME = {
    "Config": "config.schema",
    "Fold": "heap.fold",
    "Model": "models.base",
    "Translator": "inference.translator",
    "TreeheapError": "errors",
    "audit": "evidence.audit",
    "build_lexicon": "inference.lexicon",
    "compare": "evidence.compare",
    "demo": "demo_workflow",
    "distill": "training.distill",
    "evaluate": "evidence.evaluate",
    "hold": "evidence.heap_view",
    "info": "runs.info",
    "load": "inference.translator",
    "read_corpus": "data.corpus",
    "run_claim": "claims.runner",
    "score": "evidence.score",
    "serve": "server.serve",
    "train": "training.train",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'treeheap' has no attribute {name!r}")
    from treeheap.runtime.dependencies import report_missing_dependency

    with report_missing_dependency(f"treeheap.{name}"):
        return getattr(import_module(f"treeheap.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
