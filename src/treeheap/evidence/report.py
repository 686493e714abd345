"""Rendering an audit's result as a terminal summary or an HTML report. Nothing is measured here."""

from collections.abc import Mapping
from typing import Any

from treeheap.evidence.auditing.results import (
    FORMAT,
    MIN_PAIRS_FOR_INTERVAL,
    AuditResult,
    Interval,
    InterventionEffect,
    migrate_result,
)
from treeheap.storage.files import StrPath, write_file
from treeheap.storage.outputs import Output, check_outputs

# The start of each kind of file, by which an earlier output is recognized.
REPORT_SIGNATURE = (
    b'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
    b'<meta name="generator" content="treeheap audit">'
)
JSON_SIGNATURE = f'{{\n "format": "{FORMAT}"'.encode()
TOO_LITTLE_DAMAGE = "too little damage to measure"
MIN_RELIABLE_SOURCES = 30


def write_report(path: StrPath, result: Mapping[str, Any], *, force: bool = False) -> None:
    """Write the HTML report of an audit.

    Args:
        path: The destination.
        result: The return value of `treeheap.audit`, or its parsed JSON of any earlier format version.
        force: Replace `path` even if it is not an earlier audit report.

    Raises:
        TreeheapError: If `result` is not a supported audit result, or `path` cannot be written.
    """
    from treeheap.evidence.auditing.drawing import get_template_environment

    migrated = migrate_result(result)
    check_outputs(Output("path", path, REPORT_SIGNATURE), force=force)
    template = get_template_environment().get_template("audit.html")
    html = template.render(
        result=migrated,
        signature=REPORT_SIGNATURE.decode(),
        warnings=_list_warnings(migrated),
        omissions=_list_omissions(migrated),
        too_little_damage=TOO_LITTLE_DAMAGE,
        min_pairs=MIN_PAIRS_FOR_INTERVAL,
        has_interval=_has_interval,
        format_interval=_format_interval,
        format_optional=_format_optional,
    )
    write_file(path, html)


def format_summary(result: Mapping[str, Any]) -> str:
    """Return the main metrics of `result`, which is as for `write_report`, as lines for a terminal."""
    migrated = migrate_result(result)
    pair_counts = f"{migrated['sentences']:,} of {migrated['data']['corpus_pairs']:,} pairs"
    lines = [
        f"{migrated['model']['name']}, on {pair_counts}",
        _format_scores(migrated),
        "",
        f"{'Intervention':<22}{'NLL rise [95% interval]':<27}random control",
    ]
    for name, effect in migrated["interventions"].items():
        if not name.startswith("details_") or name.endswith("_1"):
            rise = _format_interval(effect, _has_interval(effect))
            lines.append(f"  {name:<19} {rise:<26} {effect['random']['delta']:+z.3f}")
    lines += ["", *_format_heap_results(migrated)]
    lines += [f"Left out: {omission}." for omission in _list_omissions(migrated)]
    lines += [f"Warning: {warning}" for warning in _list_warnings(migrated)]
    return "\n".join(lines).rstrip()


def _format_scores(result: AuditResult) -> str:
    prediction = f"NLL {result['nll']:.3f}, top-1 {result['top_1']:.1%}"
    if result["word_level"]:
        word_errors, symbol_errors = 1 - result["exact"], result["symbol_error_rate"]
        return f"{prediction}, word errors {word_errors:.1%}, symbol errors {symbol_errors:.1%}"
    return f"{prediction}, BLEU {result['bleu']:.1f}, chrF {result['chrf']:.1f}, exact {result['exact']:.1%}"


def _format_heap_results(result: AuditResult) -> list[str]:
    rows = {}
    if "stop_mass" in result:
        rows["Stops, leaves first"] = " ".join(f"{mass:.0%}" for mass in result["stop_mass"])
        rows["Bounded walk"] = ", ".join(
            f"k={walk['k']} {walk['delta']:+z.3f} ({walk['visited']:.0%} of nodes)"
            for walk in result["bounded_walk"][1:]
        )
    if "closure_mse" in result:
        rows["Unfolding error"] = f"MSE {result['closure_mse']:.1e}, NMSE {result['closure_nmse']:.1e}"
    if repair := result.get("repair"):
        nll_recovery = _format_optional(repair["nll_recovery"], ".1%", TOO_LITTLE_DAMAGE)
        mse_recovery = _format_optional(repair["mse_recovery"], ".1%", TOO_LITTLE_DAMAGE)
        rows["Repair"] = (
            f"NLL {repair['clean_nll']:.3f} clean, {repair['damaged_nll']:.3f} damaged, "
            f"{repair['repaired_nll']:.3f} repaired"
        )
        rows["  recovered"] = f"NLL: {nll_recovery}, MSE: {mse_recovery}"
        rows["  still lost"] = _format_interval(repair["repaired_minus_clean"])
        rows["  wrong address"] = f"{_format_optional(repair['wrong_address_ratio'], '.2f')} times the error"
    if retrieval := result.get("retrieval"):
        root, baseline = retrieval["root"]["retrieval"], retrieval["bag_of_words"]["retrieval"]
        rows["Retrieval@1"] = f"{root:.1%} by root, {baseline:.1%} by bag of words"
    return [f"{label:<22}{value}" for label, value in rows.items()]


def _has_interval(effect: InterventionEffect) -> bool:
    """Return whether enough pairs changed for an interval. If none did, the interval is exactly 0."""
    return not 0 < effect["sentences"] < MIN_PAIRS_FOR_INTERVAL


def _format_interval(interval: Interval, has_interval: bool = True) -> str:
    bounds = f"{interval['low']:+z.3f}, {interval['high']:+z.3f}" if has_interval else "too few pairs"
    return f"{interval['delta']:+z.3f} [{bounds}]"


def _format_optional(value: float | None, format_spec: str, default: str = "not measurable") -> str:
    return default if value is None else format(value, format_spec)


def _list_warnings(result: AuditResult) -> list[str]:
    warnings = []
    overlap_count = result["data"]["seen_in_training"]
    if overlap_count is None:
        warnings.append("Overlap with the training data could not be checked.")
    elif overlap_count:
        warnings.append(
            f"The run was trained on {overlap_count} of these sources, which inflates its scores."
        )
    if result["data"]["sources"] < MIN_RELIABLE_SOURCES:
        warnings.append(f"There are fewer than {MIN_RELIABLE_SOURCES} sources, so the intervals are rough.")
    if result["interventions"]["source_shuffle"]["low"] <= 0:
        warnings.append("Shuffling the sources does no clear damage: no sign that the model uses its input.")
    if "retrieval" in result and result["retrieval"]["collapsed"]:
        warnings.append("All roots have nearly the same direction, so they may have collapsed.")
    return warnings


def _list_omissions(result: AuditResult) -> list[str]:
    """Return one line for each reason in `left_out`. The heights of an intervention are listed once."""
    names_by_reason: dict[str, dict[str, None]] = {}
    for name, reason in result["left_out"].items():
        names_by_reason.setdefault(reason, {})[name.rstrip("_0123456789")] = None
    return [f"{', '.join(names)}, since {reason}" for reason, names in names_by_reason.items()]
