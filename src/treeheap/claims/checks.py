"""A check, such as `(tree.nll.damaged - tree.nll.repaired) / (tree.nll.damaged - tree.nll) > 0.9`.

The left side is evaluated for each seed and averaged. The check is supported if its whole confidence
interval satisfies the inequality, refuted if none of it does, and inconclusive otherwise.
The text is parsed as an arithmetic expression, and never executed.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypedDict

import numpy as np

from treeheap.errors import ConfigError
from treeheap.evidence.statistics import Score, seed_bootstrap

type Verdict = Literal["refuted", "inconclusive", "supported"]
type _Operand = np.ndarray | float

VERDICTS: tuple[Verdict, ...] = ("refuted", "inconclusive", "supported")  # from worst to best
MAX_CHECK_LENGTH = 500  # characters
MAX_CONSTANT = 1e100
_MEASURE_NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*")
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class SeedSummary(TypedDict):
    """A value for each seed, with their mean and standard deviation (`spread`)."""

    by_seed: list[float]
    mean: float
    spread: float


class CheckResult(TypedDict):
    """A check's verdict and 95% interval. The numbers are None if a divisor was not positive."""

    check: str
    verdict: Verdict
    by_seed: list[float] | None
    mean: float | None
    spread: float | None
    low: float | None
    high: float | None


def _divide_by_positive(numerator: _Operand, denominator: _Operand) -> _Operand:
    """Reject a divisor <= 0: a recovery fraction, for example, is meaningless if there was no damage."""
    if np.any(denominator <= 0):
        raise ZeroDivisionError
    return numerator / denominator


_OPERATORS: dict[type[ast.operator], Callable[[_Operand, _Operand], _Operand]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide_by_positive,
}


class Check:
    """A parsed inequality between an expression of measures and a constant threshold.

    Attributes:
        text: The inequality, with normalized whitespace.
        measure_names: The measures that it uses, in order of first occurrence.

    Raises:
        ConfigError: `text` is too long, or is not such an inequality.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHECK_LENGTH:
            raise ConfigError(f"a check has {len(text):,} characters, and the limit is {MAX_CHECK_LENGTH}")
        self.text = " ".join(text.split())
        try:
            expression, comparison, threshold = re.split("([<>]=?)", self.text)
            self.measure_names: list[str] = list(dict.fromkeys(_MEASURE_NAME.findall(expression)))
            self._compare = _COMPARISONS[comparison]
            self._threshold = float(threshold)
            # A measure name need not be a Python identifier, so the variable `_i` replaces measure i.
            source = _MEASURE_NAME.sub(lambda match: f"_{self.measure_names.index(match[0])}", expression)
            self._expression = ast.parse(source, mode="eval").body
            is_valid = all(map(_is_arithmetic_node, ast.walk(self._expression)))
        except ValueError, SyntaxError:
            is_valid = False
        if not (is_valid and self.measure_names and math.isfinite(self._threshold)):
            raise ConfigError(
                f"cannot parse the check {self.text!r}; write measures and numbers joined by + - * / and "
                'parentheses, then > >= < or <=, then one number, as in "gru.nll - tree.nll > 0.02"'
            )

    def evaluate(self, tables: Mapping[str, np.ndarray], scores: Mapping[str, Score]) -> CheckResult:
        """Compute the left side's bootstrap interval, and compare it with the threshold.

        Args:
            tables: The sufficient statistics of each measure, with shape (seeds, cases, columns).
            scores: For each measure, the function from summed statistics to its value.

        Raises:
            ConfigError: The measures have different numbers of cases.
        """
        measure_tables = self._align_cases(tables)
        column_ends = np.cumsum([table.shape[2] for table in measure_tables])

        def compute_value(sums: np.ndarray) -> np.ndarray:
            *measure_sums, flag_sums = np.split(sums, column_ends, -1)
            variables = {f"_{i}": scores[name](measure_sums[i]) for i, name in enumerate(self.measure_names)}
            return _evaluate_expression(self._expression, variables) * (flag_sums[..., 0] > 0)

        # `seed_bootstrap` estimates the difference between two systems. An appended flag column makes
        # the baseline's value zero, so that the difference is the value of the expression.
        flag_shape = measure_tables[0].shape[:2]
        baseline = np.dstack([*measure_tables, np.zeros(flag_shape, int)])
        system = np.dstack([*measure_tables, np.ones(flag_shape, int)])
        try:
            interval = seed_bootstrap(baseline, system, compute_value, rng=np.random.default_rng(0))
        except ZeroDivisionError:
            return CheckResult(
                check=self.text,
                verdict="inconclusive",
                by_seed=None,
                mean=None,
                spread=None,
                low=None,
                high=None,
            )
        satisfied_bounds = sum(
            self._compare(bound, self._threshold) for bound in (interval.low, interval.high)
        )
        summary = summarize_seeds(compute_value(system.sum(1)))
        return CheckResult(
            check=self.text,
            verdict=VERDICTS[satisfied_bounds],
            by_seed=summary["by_seed"],
            mean=summary["mean"],
            spread=summary["spread"],
            low=interval.low,
            high=interval.high,
        )

    def _align_cases(self, tables: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Return the measures' tables with equal case counts. A single case, such as a size, is broadcast."""
        selected = [tables[name] for name in self.measure_names]
        case_counts = {table.shape[1] for table in selected}
        if len(case_counts - {1}) > 1:
            counts = ", ".join(f"{name} has {tables[name].shape[1]}" for name in self.measure_names)
            raise ConfigError(f"the measures of {self.text!r} differ in their cases ({counts}); split it")
        case_count = max(2, *case_counts)  # the bootstrap requires two
        return [np.broadcast_to(table, (len(table), case_count, table.shape[2])) for table in selected]


def summarize_seeds(values: np.ndarray) -> SeedSummary:
    """Return the per-seed `values` with their mean and sample standard deviation."""
    return {"by_seed": values.tolist(), "mean": float(values.mean()), "spread": float(values.std(ddof=1))}


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst verdict, because a claim requires all its checks."""
    return min(verdicts, key=VERDICTS.index)


def _is_arithmetic_node(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        value = node.value
        return isinstance(value, int | float) and abs(value) < MAX_CONSTANT
    return isinstance(node, (ast.BinOp, ast.UnaryOp, ast.USub, ast.Name, ast.Load, *_OPERATORS))


def _evaluate_expression(node: ast.expr, variables: Mapping[str, np.ndarray]) -> _Operand:
    match node:
        case ast.BinOp(left, operation, right):
            operands = _evaluate_expression(left, variables), _evaluate_expression(right, variables)
            return _OPERATORS[type(operation)](*operands)
        case ast.UnaryOp(_, operand):
            return -_evaluate_expression(operand, variables)
        case ast.Name(name):
            return variables[name]
        case _:
            return float(ast.literal_eval(node))
