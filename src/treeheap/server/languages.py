"""Selects a run by language pair, and detects the source language."""

import logging
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from treeheap.errors import ConfigError, InputError
from treeheap.inference.translator import Translator

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

logger = logging.getLogger(__name__)

AUTO = "auto"
UNDETERMINED = "und"  # BCP 47's code for an unknown language
MAX_DETECTION_CHARACTERS = 2000
_LANGUAGE_CODE_PATTERN = re.compile(r"[A-Za-z]{2,8}([-_][A-Za-z0-9]{1,8})*")


class Language(TypedDict):
    code: str
    name: str
    targets: list[str]


class Detection(TypedDict):
    confidence: float  # from 0 to 100
    language: str


@dataclass(frozen=True)
class ServedRun:
    translator: Translator
    source: str
    target: str


class RunRegistry:
    """The runs that the server offers, one for each language pair."""

    def __init__(
        self,
        translators: Sequence[Translator],
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> None:
        """Assign each run its languages. The two codes apply to the runs that record none.

        Raises:
            ConfigError: There is no run, a code is malformed, or two runs have the same language pair.
        """
        if not translators:
            raise ConfigError("`runs` is empty; name at least one run")
        sources = _resolve_languages(translators, "source_language", source_language)
        targets = _resolve_languages(translators, "target_language", target_language)
        self.runs = list(map(ServedRun, translators, sources, targets, strict=True))
        runs_by_pair: dict[tuple[str, str], ServedRun] = {}
        for run in self.runs:
            first = runs_by_pair.setdefault((_normalize_code(run.source), _normalize_code(run.target)), run)
            if first is not run:
                raise ConfigError(
                    f"{first.translator.run.directory} and {run.translator.run.directory} both translate "
                    f"{run.source} to {run.target}; serve them on different ports"
                )
        self._identifier: LanguageIdentifier | None = None
        self._identifier_lock = threading.Lock()

    def list_languages(self) -> list[Language]:
        """Return each language with its English name and the languages that it translates to."""
        codes = dict.fromkeys([*(run.source for run in self.runs), *(run.target for run in self.runs)])
        return [
            Language(
                code=code,
                name=_get_language_name(code),
                targets=[run.target for run in self.runs if run.source == code],
            )
            for code in codes
        ]

    def find_runs(self, source: str, target: str) -> list[ServedRun]:
        """Return the run for a language pair, or every run for `target` if `source` is "auto".

        An exact code is preferred. Otherwise a bare language such as "pt" matches any variant such as
        "pt-BR", in either direction.

        Raises:
            InputError: A code is empty, or no run translates the pair.
        """
        for name, code in (("source", source), ("target", target)):
            if not code:
                raise InputError(f"missing parameter {name}")
        runs = [
            run
            for run in self.runs
            if _is_match(run.target, target) and (source == AUTO or _is_match(run.source, source))
        ]
        if not runs:
            pairs = ", ".join(f"{run.source} to {run.target}" for run in self.runs)
            raise InputError(f"{source:.40} to {target:.40} is not supported; this server translates {pairs}")
        runs.sort(
            key=lambda run: (
                _normalize_code(run.target) != _normalize_code(target),
                _normalize_code(run.source) != _normalize_code(source),
            )
        )
        return runs if source == AUTO else runs[:1]

    def rank_runs(self, text: str, runs: Sequence[ServedRun]) -> list[tuple[ServedRun, Detection]]:
        """Return `runs` by the probability that `text` is in their source language, highest first.

        The probability is among all languages that the identifier knows, and is 0 for any other.
        """
        with self._identifier_lock:
            if self._identifier is None:  # it takes 100 MB, which most clients never need
                from py3langid.langid import MODEL_FILE, LanguageIdentifier

                self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        probabilities = dict(self._identifier.rank(text[:MAX_DETECTION_CHARACTERS]))

        def get_probability(run: ServedRun) -> float:
            return probabilities.get(_normalize_code(run.source).partition("-")[0], 0.0)

        return [
            (run, Detection(confidence=round(100 * get_probability(run), 1), language=run.source))
            for run in sorted(runs, key=get_probability, reverse=True)
        ]

    def detect_run(self, text: str, runs: Sequence[ServedRun]) -> tuple[ServedRun, Detection]:
        """Return the one of `runs` whose source language is the most probable for `text`.

        Raises:
            InputError: There is a choice of source languages, and the identifier does not know one of them.
        """
        ranking = self.rank_runs(text, runs)
        assert self._identifier
        sources = {_normalize_code(run.source).partition("-")[0] for run in runs}
        if len(sources) > 1 and (unknown := sources.difference(self._identifier.labels)):
            raise InputError(f"{', '.join(sorted(unknown))} cannot be detected; name the source language")
        return ranking[0]


def _resolve_languages(translators: Sequence[Translator], parameter: str, default: str | None) -> list[str]:
    """Return the language that each run records under the config key `parameter`, or `default`."""
    if default is not None and (default == AUTO or not _LANGUAGE_CODE_PATTERN.fullmatch(default)):
        raise ConfigError(f"`{parameter}` is {default!r}; give a language code such as en or pt-BR")
    recorded = [getattr(translator.run.config, parameter) for translator in translators]
    if default and all(recorded) and default not in recorded:
        logger.warning("`%s` is ignored, because every run records its own", parameter)
    if not default and not all(recorded):
        logger.warning("a run records no `%s`, so clients must ask for %r", parameter, UNDETERMINED)
    return [code or default or UNDETERMINED for code in recorded]


def _normalize_code(code: str) -> str:
    return code.lower().replace("_", "-")


def _is_match(served_code: str, requested_code: str) -> bool:
    served, requested = _normalize_code(served_code), _normalize_code(requested_code)
    return served == requested or served.startswith(f"{requested}-") or requested.startswith(f"{served}-")


def _get_language_name(code: str) -> str:
    from babel import Locale

    language, _, variant = code.replace("_", "-").partition("-")
    name = Locale("en").languages.get(language.lower(), language)
    return f"{name} ({variant})" if variant else name
