"""`treeheap.serve`."""

import logging
import os
import socket
from collections.abc import Sequence
from contextlib import closing

import uvicorn
from starlette.types import ASGIApp

from treeheap.config.schema import DEFAULT_BATCH_SIZE
from treeheap.errors import ConfigError
from treeheap.inference.options import DecodingOptions
from treeheap.inference.translator import Translator, load
from treeheap.runtime.devices import resolve_thread_count
from treeheap.server.app import create_app
from treeheap.server.batching import Batcher
from treeheap.server.languages import RunRegistry
from treeheap.server.options import (
    API_KEY_VARIABLE,
    DEFAULT_HOST,
    DEFAULT_MAX_CHARACTERS,
    DEFAULT_MAX_PENDING,
    DEFAULT_PORT,
    ServerOptions,
)
from treeheap.server.protocol import BoundedHttpProtocol
from treeheap.server.service import TranslationService
from treeheap.storage.files import StrPath

logger = logging.getLogger(__name__)

LISTEN_BACKLOG = 2048
SHUTDOWN_TIMEOUT_SECONDS = 30


def serve(
    runs: StrPath | Translator | Sequence[StrPath | Translator],
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    source_language: str | None = None,
    target_language: str | None = None,
    api_key: str | None = None,
    allow_hosts: Sequence[str] = (),
    allow_origins: Sequence[str] = (),
    max_characters: int = DEFAULT_MAX_CHARACTERS,
    max_pending: int = DEFAULT_MAX_PENDING,
    beam: int | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    threads: int | None = None,
    device: str | None = None,
    int8: bool = True,
) -> None:
    """Serve runs over HTTP with LibreTranslate's API, until SIGINT or SIGTERM.

    Args:
        runs: One or more runs, as paths or as loaded translators, each with its own language pair.
        host: The address to listen on. Any but a loopback address requires an API key.
        port: The port to listen on; 0 selects a free one, which is logged.
        source_language: The source language code of the runs that record none.
        target_language: Their target language code.
        api_key: The key that clients must send; by default, the value of $TREEHEAP_API_KEY.
        allow_hosts: Further names to accept in the Host header, such as that of a reverse proxy.
        allow_origins: The origins of other websites whose scripts may call the server, or "*".
        max_characters: The maximum length of the text in one request.
        max_pending: The maximum number of requests in progress. Further ones get HTTP 429.
        beam: The beam width; by default, each run's own.
        batch_size: The maximum number of lines in a batch.
        threads: The number of batches that are decoded in parallel; by default, one per core.
        device: As for `treeheap.load`.
        int8: As for `treeheap.load`.

    Raises:
        TreeheapError: An option is invalid, a run cannot be loaded, or the address is unavailable.
    """
    api_key = api_key or os.environ.get(API_KEY_VARIABLE)
    options = ServerOptions(host, port, api_key, allow_hosts, allow_origins, max_characters, max_pending)
    decoding = DecodingOptions(beam=beam, batch_size=batch_size, confidence=False)
    translators = [
        run if isinstance(run, Translator) else load(run, threads=threads, device=device, int8=int8)
        for run in ([runs] if isinstance(runs, str | os.PathLike | Translator) else runs)
    ]
    registry = RunRegistry(translators, source_language, target_language)
    with open_listener(options) as listener, closing(Batcher(resolve_thread_count(threads))) as batcher:
        app = create_app(TranslationService(registry, batcher, decoding), options)
        pairs = ", ".join(f"{run.source} to {run.target}" for run in registry.runs)
        url_host = f"[{host}]" if ":" in host else host
        logger.info("Serving %s at http://%s:%d/", pairs, url_host, listener.getsockname()[1])
        create_server(app).run([listener])


def open_listener(options: ServerOptions) -> socket.socket:
    """Return a listening socket for `options.host` and `options.port`.

    Raises:
        ConfigError: The address is in use or does not belong to this machine.
    """
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {options.host} port {options.port}: {error.strerror}; "
            "choose another `host` or `port`"
        ) from None
    # Connections inherit this. Otherwise Nagle's algorithm delays each response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Return a uvicorn server for `app` that logs no requests and bounds the size of their headers."""
    config = uvicorn.Config(
        app,
        http=BoundedHttpProtocol,
        ws="none",
        lifespan="off",
        access_log=False,  # some clients send their text and key in the URL
        log_config=None,
        log_level="error",
        server_header=False,
        proxy_headers=False,
        backlog=LISTEN_BACKLOG,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
