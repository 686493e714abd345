"""Rewrites the parameter names in library messages to the flags of the running command."""

import logging
import re

import click

_PARAMETER_PATTERN = re.compile(r"`(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>[^`\n]*))?`")


def rewrite_parameters(message: str, command: click.Command) -> str:
    """Return `message` with each backticked parameter of `command` in its command-line form.

    `max_length` becomes --max-length, `columns=1,2` becomes --columns 1,2, `force=True` becomes --force,
    `int8=False` becomes --float32, and a positional argument becomes its metavar. Other text is unchanged.
    """
    parameters = {
        flag.lstrip("-").replace("-", "_"): parameter
        for parameter in command.params
        for flag in parameter.opts
    }
    parameters |= {parameter.name: parameter for parameter in command.params if parameter.name}

    def format_match(match: re.Match[str]) -> str:
        parameter = parameters.get(match["name"])
        if parameter is None:
            return match[0]
        return _format_parameter(parameter, match["value"]) or match[0]

    return _PARAMETER_PATTERN.sub(format_match, message)


def _format_parameter(parameter: click.Parameter, value: str | None) -> str | None:
    if not isinstance(parameter, click.Option):
        return parameter.human_readable_name if value is None else None
    flag = max(parameter.opts, key=len)
    if value is None:
        return flag
    if not parameter.is_flag:
        return f"{flag} {value}"
    if value == "False" and parameter.secondary_opts:
        return max(parameter.secondary_opts, key=len)
    return flag


class FlagFormatter(logging.Formatter):
    """Applies `rewrite_parameters` to log messages."""

    def __init__(self, command: click.Command) -> None:
        super().__init__()
        self._command = command

    def format(self, record: logging.LogRecord) -> str:
        return rewrite_parameters(super().format(record), self._command)
