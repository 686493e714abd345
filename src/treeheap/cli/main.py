"""The `treeheap` command: loads a subcommand lazily, and reports user errors without a traceback."""

import importlib
import io
import logging
import re
import sys

import click

from treeheap.cli.messages import FlagFormatter, rewrite_parameters
from treeheap.errors import TreeheapError, format_unknown_name
from treeheap.runtime.dependencies import report_missing_dependency

# Each is a module of this package that defines `command`, and imports heavy libraries only when it runs.
COMMANDS = (
    "demo",
    "corpus",
    "train",
    "distill",
    "info",
    "translate",
    "lexicon",
    "serve",
    "evaluate",
    "score",
    "audit",
    "compare",
    "claim",
    "echo",
    "forest",
)
_RUNNING_COMMAND_KEY = "treeheap.running_command"
_OUT_OF_MEMORY_MESSAGE = "out of memory; use smaller batches, shorter lines or a smaller model"


class LazyGroup(click.Group):
    """Imports only the subcommand that runs, and converts its user errors to `click.ClickException`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"treeheap.cli.{cmd_name}").command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(format_unknown_name("command", args[0], COMMANDS))
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            ctx.meta[_RUNNING_COMMAND_KEY] = _find_leaf_command(ctx, command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> None:
        try:
            with report_missing_dependency("this command"):
                super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # click exits silently
        except TreeheapError as error:
            command = ctx.meta.get(_RUNNING_COMMAND_KEY, self)
            raise click.ClickException(rewrite_parameters(str(error), command)) from None
        except MemoryError:
            raise click.ClickException(_OUT_OF_MEMORY_MESSAGE) from None
        except RuntimeError as error:  # PyTorch reports a failed allocation as a RuntimeError
            if not re.search("(out of|allocate) memory", str(error)):
                raise
            raise click.ClickException(_OUT_OF_MEMORY_MESSAGE) from None
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{prefix}{error.strerror or error}") from None


def _find_leaf_command(context: click.Context, command: click.Command, arguments: list[str]) -> click.Command:
    """Return the innermost subcommand of `command` that `arguments` name."""
    for argument in arguments:
        if isinstance(command, click.Group):
            command = command.get_command(context, argument) or command
    return command


@click.command(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="treeheap")
@click.pass_context
def main(context: click.Context) -> None:
    """Train sequence-to-sequence models on a reversible tree, and audit them by intervention.

    Start with `treeheap demo`, or with `treeheap train pairs.tsv --out runs/mine`.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    _configure_logging(context)


def _configure_logging(context: click.Context) -> None:
    """Send the library's log messages to stderr until `context` closes."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(FlagFormatter(context.meta[_RUNNING_COMMAND_KEY]))
    logger = logging.getLogger("treeheap")
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False

    @context.call_on_close
    def restore_logger() -> None:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
