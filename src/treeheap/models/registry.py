"""The built-in models and folds, and what each supports. Importing this module does not import PyTorch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from treeheap.config.schema import Config
from treeheap.errors import TreeheapError, format_unknown_name

if TYPE_CHECKING:
    from treeheap.heap.fold import Fold
    from treeheap.models.base import Model


class Capabilities(NamedTuple):
    has_heap: bool  # the source is folded into a heap that can be inspected and edited
    has_walk: bool  # READ walks the heap, so `ReadOptions` apply
    is_reversible: bool  # the fold has an inverse


class CustomClasses(NamedTuple):
    """A user's classes. They are always passed in, and never imported by the names that a run stores."""

    model: type[Model] | None = None
    fold: type[Fold] | None = None


class _ModelEntry(NamedTuple):
    class_path: str
    has_heap: bool


class _ReaderEntry(NamedTuple):
    class_path: str
    has_walk: bool


class _FoldEntry(NamedTuple):
    class_path: str
    is_reversible: bool


MODELS = {
    "treeheap": _ModelEntry("treeheap.models.treeheap:TreeHeap", has_heap=True),
    "transformer": _ModelEntry("treeheap.models.transformer:Transformer", has_heap=False),
    "gru": _ModelEntry("treeheap.models.gru:GRU", has_heap=False),
}
READERS = {
    "recursive": _ReaderEntry("treeheap.models.treeheap:TreeHeap", has_walk=True),
    "root": _ReaderEntry("treeheap.models.treeheap:RootReader", has_walk=False),
    "leaves": _ReaderEntry("treeheap.models.treeheap:LeafReader", has_walk=False),
}
FOLDS = {
    "lifting": _FoldEntry("treeheap.heap.fold:Lifting", is_reversible=True),
    "mean": _FoldEntry("treeheap.heap.irreversible_folds:MeanFold", is_reversible=False),
    "rnn": _FoldEntry("treeheap.heap.irreversible_folds:RNNFold", is_reversible=False),
    "attention": _FoldEntry("treeheap.heap.irreversible_folds:AttentionFold", is_reversible=False),
}


def get_capabilities(config: Config, custom: CustomClasses | None = None) -> Capabilities:
    """Return what the model of `config` supports. A custom class that `custom` lacks supports nothing."""
    custom = custom or CustomClasses()
    if custom.model:
        has_heap = issubclass(custom.model, get_model_class("treeheap"))
    else:
        has_heap = config.model in MODELS and MODELS[config.model].has_heap
    if custom.fold:
        is_reversible = custom.fold.unfold is not resolve_name("treeheap.heap.fold:Fold").unfold
    else:
        is_reversible = config.fold in FOLDS and FOLDS[config.fold].is_reversible
    return Capabilities(has_heap, has_heap and READERS[config.read].has_walk, has_heap and is_reversible)


def get_model_class(name: str, read: str = "recursive") -> type[Model]:
    """Return the built-in model `name`, in the variant for `read` if it has a heap.

    Raises:
        TreeheapError: If there is no such model.
    """
    _check_name("model", name, list(MODELS))
    return resolve_name(READERS[read].class_path if MODELS[name].has_heap else MODELS[name].class_path)


def get_fold_class(name: str) -> type[Fold]:
    """Return the built-in fold `name`.

    Raises:
        TreeheapError: If there is no such fold.
    """
    _check_name("fold", name, list(FOLDS))
    return resolve_name(FOLDS[name].class_path)


def _check_name(kind: str, name: str, builtin_names: list[str]) -> None:
    if name not in builtin_names:
        message = format_unknown_name(kind, name, builtin_names)
        raise TreeheapError(f"{message} (for a custom {kind}, pass its class as {kind}= in Python)")
