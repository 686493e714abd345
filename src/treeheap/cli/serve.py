"""`treeheap serve`."""

from contextlib import suppress
from typing import Any

import click

from treeheap.cli import options
from treeheap.server.options import (
    API_KEY_VARIABLE,
    DEFAULT_HOST,
    DEFAULT_MAX_CHARACTERS,
    DEFAULT_MAX_PENDING,
    DEFAULT_PORT,
)


@click.command(short_help="Serve runs over HTTP, with a web page.")
@click.argument("runs", nargs=-1, required=True, type=options.PATH, metavar="RUN...")
@click.option(
    "--host", default=DEFAULT_HOST, show_default=True, help="Any but a loopback address needs an API key."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=DEFAULT_PORT,
    show_default=True,
    help="0 selects a free port.",
)
@click.option("--source-language", metavar="CODE", help="The source language of a run that records none.")
@click.option("--target-language", metavar="CODE", help="The target language of a run that records none.")
@click.option(
    "--api-key",
    metavar="KEY",
    help=f"The key that clients must send. Prefer ${API_KEY_VARIABLE}, which other users cannot see.",
)
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="NAME",
    help="Also accept this name in the Host header. Repeatable.",
)
@click.option(
    "--allow-origin",
    "allow_origins",
    multiple=True,
    metavar="URL",
    help="Let scripts of this website call the server. Repeatable.",
)
@click.option(
    "--max-characters",
    type=options.COUNT,
    default=DEFAULT_MAX_CHARACTERS,
    show_default=True,
    help="The maximum length of the text in one request.",
)
@click.option(
    "--max-pending",
    type=options.COUNT,
    default=DEFAULT_MAX_PENDING,
    show_default=True,
    help="The maximum number of requests in progress; further ones get HTTP 429.",
)
@options.beam
@options.batch_size
@options.int8
@options.threads
@options.device
def command(**arguments: Any) -> None:
    """Serve each RUN with LibreTranslate's HTTP API, and a web page for trying it.

    Clients select a run by its language pair. Ctrl-C stops the server.
    """
    from treeheap.server.serve import serve

    with suppress(KeyboardInterrupt):
        serve(**arguments)
