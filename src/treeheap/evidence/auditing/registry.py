"""The registry of measures: how their names are parsed, and what each requires of a model.

A name is a quantity, optionally followed by a condition or a variant: `nll`, `nll.root_zero`,
`nll.root_zero.random` (the random control of that intervention), `retrieval.root`. Imports no PyTorch.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from treeheap.config.schema import Config
from treeheap.errors import TreeheapError, format_unknown_name
from treeheap.models.registry import Capabilities, get_capabilities

RETRIEVAL_METHODS = ("root", "bag_of_words", "random_hash", "flat_embedding")
RETRIEVAL_SCORES = ("retrieval", "margin", "info_nce", "mean_cosine")
CONTROL_SUFFIX = ".random"
MAX_STOP_HEIGHT = 19


@dataclass(frozen=True)
class ModelTraits:
    """The properties of a model that decide which measures apply. The defaults describe an external model."""

    has_embedding: bool = False
    has_heap: bool = False
    has_walk: bool = False
    is_reversible: bool = False
    has_repair: bool = False
    read: str = ""  # `Config.read`, if the model has a heap

    @classmethod
    def from_config(cls, config: Config, capabilities: Capabilities | None = None) -> ModelTraits:
        """Return the traits of a model that is trained with `config`. A custom class needs `capabilities`."""
        capabilities = capabilities or get_capabilities(config)
        return cls(
            has_embedding=True,
            has_heap=capabilities.has_heap,
            has_walk=capabilities.has_walk,
            is_reversible=capabilities.is_reversible,
            has_repair=capabilities.is_reversible,  # trained jointly, or fitted after training
            read=config.read if capabilities.has_heap else "",
        )


@dataclass(frozen=True)
class Requirement:
    is_met: Callable[[ModelTraits], bool]
    reason: str  # reported if it is not met


EMBEDDING = Requirement(lambda traits: traits.has_embedding, "the model has no tree")
HEAP = Requirement(lambda traits: traits.has_heap, "the model has no tree")
WALK = Requirement(lambda traits: traits.has_walk, "the decoder does not walk the tree")
REVERSIBLE = Requirement(lambda traits: traits.is_reversible, "the fold is not reversible")
READS_ROOT = Requirement(lambda traits: traits.is_reversible or traits.read != "leaves", REVERSIBLE.reason)
READS_DETAILS = Requirement(
    lambda traits: traits.read != "root", "the decoder reads only the root, which no detail changes"
)
REPAIR_KERNEL = Requirement(lambda traits: traits.has_repair, "the run has no repair kernel")
DETAIL_REQUIREMENTS = (HEAP, REVERSIBLE, READS_DETAILS)
REPAIR_REQUIREMENTS = (*DETAIL_REQUIREMENTS, REPAIR_KERNEL)


@dataclass(frozen=True)
class ConditionSpec:
    requirements: tuple[Requirement, ...] = ()
    has_parameter: bool = False  # the name ends in a height or a walk width, as in `details_zero_2`
    has_control: bool = True
    uses_other_sources: bool = False


CONDITIONS = {
    "none": ConditionSpec(),
    "source_shuffle": ConditionSpec(uses_other_sources=True),
    "root_zero": ConditionSpec((HEAP, READS_ROOT)),
    "root_shuffle": ConditionSpec((HEAP, READS_ROOT), uses_other_sources=True),
    "details_zero": ConditionSpec(DETAIL_REQUIREMENTS, has_parameter=True),
    "details_shuffle": ConditionSpec(DETAIL_REQUIREMENTS, has_parameter=True, uses_other_sources=True),
    "child_swap": ConditionSpec((HEAP,)),
    "wrong_address": ConditionSpec(DETAIL_REQUIREMENTS),
    "subheap_similar": ConditionSpec((HEAP,), uses_other_sources=True),
    "subheap_dissimilar": ConditionSpec((HEAP,), uses_other_sources=True),
    "damaged": ConditionSpec(DETAIL_REQUIREMENTS, has_control=False),
    "repaired": ConditionSpec(REPAIR_REQUIREMENTS, has_control=False),
    "walk": ConditionSpec((HEAP, WALK), has_parameter=True, has_control=False),
}
CUSTOM_CONDITION = ConditionSpec((HEAP,))


class Computation(Enum):
    """One pass over the data, which yields several quantities at once."""

    TEACHER_FORCING = auto()
    STOPS = auto()
    CLOSURE = auto()
    REPAIR_ERROR = auto()
    RETRIEVAL = auto()


@dataclass(frozen=True)
class QuantitySpec:
    computation: Computation
    requirements: tuple[Requirement, ...] = ()
    variants: tuple[str, ...] = ("",)  # the valid suffixes other than conditions; "" is no suffix
    conditions: Collection[str] = ()  # the valid keys of CONDITIONS
    accepts_custom_conditions: bool = False


QUANTITIES = {
    "nll": QuantitySpec(Computation.TEACHER_FORCING, conditions=CONDITIONS, accepts_custom_conditions=True),
    "top_1": QuantitySpec(Computation.TEACHER_FORCING),
    "top_5": QuantitySpec(Computation.TEACHER_FORCING),
    "entropy": QuantitySpec(Computation.TEACHER_FORCING),
    "kl": QuantitySpec(
        Computation.TEACHER_FORCING, variants=(), conditions=CONDITIONS, accepts_custom_conditions=True
    ),
    "visited": QuantitySpec(Computation.TEACHER_FORCING, variants=(), conditions=("walk",)),
    "stop_mass": QuantitySpec(Computation.STOPS, (HEAP, WALK), tuple(map(str, range(MAX_STOP_HEIGHT + 1)))),
    "read_entropy": QuantitySpec(Computation.STOPS, (HEAP, WALK)),
    "closure_mse": QuantitySpec(Computation.CLOSURE, (HEAP, REVERSIBLE)),
    "closure_nmse": QuantitySpec(Computation.CLOSURE, (HEAP, REVERSIBLE)),
    "repair_mse": QuantitySpec(
        Computation.REPAIR_ERROR, REPAIR_REQUIREMENTS, ("", "damaged", "wrong_address")
    ),
    **dict.fromkeys(RETRIEVAL_SCORES, QuantitySpec(Computation.RETRIEVAL, (EMBEDDING,), RETRIEVAL_METHODS)),
}
# Means over target tokens, which do not compare across tokenizers.
PER_TOKEN_QUANTITIES = ("nll", "top_1", "top_5", "entropy", "kl")


@dataclass(frozen=True)
class Condition:
    """The state of the model under which a quantity is measured."""

    kind: str  # a key of CONDITIONS, or the name of a custom intervention
    parameter: int | None = None
    is_control: bool = False

    @property
    def spec(self) -> ConditionSpec:
        return CONDITIONS.get(self.kind, CUSTOM_CONDITION)

    @property
    def intervention_name(self) -> str:
        return self.kind if self.parameter is None else f"{self.kind}_{self.parameter}"

    @property
    def name(self) -> str:
        return self.intervention_name + CONTROL_SUFFIX if self.is_control else self.intervention_name


@dataclass(frozen=True)
class Measure:
    """A parsed measure name."""

    quantity: str
    condition: Condition | None = None
    variant: str = ""

    @property
    def name(self) -> str:
        suffix = self.condition.name if self.condition else self.variant
        return f"{self.quantity}.{suffix}" if suffix else self.quantity

    @property
    def computation(self) -> Computation:
        return QUANTITIES[self.quantity].computation

    @property
    def uses_other_sources(self) -> bool:
        if self.condition:
            return self.condition.spec.uses_other_sources
        return self.computation is Computation.RETRIEVAL

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        if self.condition:
            return self.condition.spec.requirements
        if self.variant == "root":
            return (HEAP,)
        return QUANTITIES[self.quantity].requirements


def parse_measure(name: str, custom_names: Collection[str] = ()) -> Measure:
    """Parse a measure name.

    Args:
        name: A name such as `nll.details_zero_2.random`.
        custom_names: The names of the user's interventions.

    Raises:
        TreeheapError: If `name` is not a measure. The message lists the valid names.
    """
    quantity, separator, suffix = name.partition(".")
    spec = QUANTITIES.get(quantity)
    if spec and (suffix or not separator):
        if suffix in spec.variants:
            return Measure(quantity, variant=suffix)
        kinds = [*spec.conditions, *custom_names] if spec.accepts_custom_conditions else spec.conditions
        if condition := _parse_condition(suffix, kinds):
            return Measure(quantity, condition)
    known_names = list(_list_example_names(custom_names))
    hint = format_unknown_name("measure", name, known_names).partition("; choose from")[0]
    raise TreeheapError(
        f"{hint}\nThe measures are: {', '.join(known_names)}. A trailing number may be any height or walk "
        f"width, and {CONTROL_SUFFIX} after an intervention selects its control"
    )


def _parse_condition(text: str, valid_kinds: Collection[str]) -> Condition | None:
    is_control = text.endswith(CONTROL_SUFFIX)
    condition = Condition(text.removesuffix(CONTROL_SUFFIX), None, is_control)
    numbered = re.fullmatch(r"(\w+)_([1-9][0-9]{0,5})", condition.kind)
    if numbered and condition.kind not in valid_kinds:
        condition = Condition(numbered[1], int(numbered[2]), is_control)
    is_valid = (
        condition.kind in valid_kinds
        and condition.spec.has_parameter == (condition.parameter is not None)
        and (condition.spec.has_control or not is_control)
    )
    return condition if is_valid else None


def _list_example_names(custom_names: Collection[str]) -> Iterator[str]:
    """Yield every measure name except the controls, with one example of each numbered name."""
    for quantity, spec in QUANTITIES.items():
        for variant in spec.variants[:1] if quantity == "stop_mass" else spec.variants:
            yield Measure(quantity, variant=variant).name
        for kind in spec.conditions:
            yield Measure(quantity, Condition(kind, 1 if CONDITIONS[kind].has_parameter else None)).name
        if spec.accepts_custom_conditions:
            yield from (f"{quantity}.{name}" for name in custom_names)


def list_intervention_conditions(max_height: int) -> list[Condition]:
    """Return the built-in interventions for heaps of up to `max_height`, in the order of the report."""
    conditions = []
    for kind, spec in CONDITIONS.items():
        if spec.has_control:
            parameters = range(1, max_height + 1) if spec.has_parameter else [None]
            conditions += [Condition(kind, parameter) for parameter in parameters]
    return conditions


def validate_custom_name(name: str) -> None:
    """Raise TreeheapError if `name` is not an identifier, or is reserved for a built-in condition."""
    if not name.isidentifier() or name in CONDITIONS or name.startswith(("details_", "walk_")):
        raise TreeheapError(
            f"an intervention cannot be named {name!r}; use letters, digits and _, and no built-in name"
        )


def get_unsupported_reason(measure: Measure, traits: ModelTraits) -> str | None:
    """Return why `measure` does not apply to a model with `traits`, or None if it applies."""
    for requirement in measure.requirements:
        if not requirement.is_met(traits):
            return requirement.reason
    return None
