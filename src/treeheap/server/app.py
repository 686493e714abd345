"""The ASGI application: routes, admission control and error responses."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from treeheap.errors import InputError, TreeheapError
from treeheap.server.access import HostAndOriginMiddleware
from treeheap.server.inspection import inspect_lines
from treeheap.server.options import ServerOptions
from treeheap.server.parameters import ParameterReader, Parameters, create_overload_error
from treeheap.server.service import TranslationService

logger = logging.getLogger(__name__)

type Endpoint = Callable[[Request], Awaitable[Response]]

MAX_PENDING_FULL_REQUESTS = 8  # the text in progress may total this many times `max_characters`
_STATIC_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_STATIC_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(service: TranslationService, options: ServerOptions) -> Starlette:
    """Return the application that exposes `service`."""
    api = _Api(service, options)
    first_run = service.registry.runs[0]
    settings = {
        "keyRequired": bool(options.api_key),
        "apiKeys": bool(options.api_key),
        "charLimit": options.max_characters,
        "filesTranslation": False,
        "supportedFilesFormat": [],
        "suggestions": False,
        "language": {"source": {"code": first_run.source}, "target": {"code": first_run.target}},
    }
    routes = [
        Route("/translate", api.create_endpoint(api.translate_texts), methods=["POST"]),
        Route("/detect", api.create_endpoint(api.detect_language), methods=["POST"]),
        Route("/inspect", api.create_endpoint(api.inspect_text), methods=["POST"]),
        _create_constant_route("/languages", JSONResponse(service.registry.list_languages())),
        _create_constant_route("/frontend/settings", JSONResponse(settings)),
        _create_constant_route("/health", JSONResponse({"status": "ok"})),
    ]
    for path, (name, media_type) in _STATIC_FILES.items():
        content = files("treeheap.server").joinpath("static", name).read_bytes()
        routes.append(_create_constant_route(path, Response(content, 200, _STATIC_HEADERS, media_type)))
    middleware = [Middleware(HostAndOriginMiddleware, options)]
    if options.origins:
        middleware.append(
            Middleware(CORSMiddleware, options.origins, allow_methods=["GET", "POST"], allow_headers=["*"])
        )
    return Starlette(routes=routes, middleware=middleware, exception_handlers={HTTPException: _format_error})


def _create_constant_route(path: str, response: Response) -> Route:
    headers = dict(response.headers)

    async def get_response(request: Request) -> Response:
        return Response(response.body, headers=headers)  # a copy, because middleware edits the headers

    return Route(path, get_response, methods=["GET", "POST"])


async def _format_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class _Api:
    """The endpoints that take text. Only the event loop's thread uses the counters, so they need no lock."""

    def __init__(self, service: TranslationService, options: ServerOptions) -> None:
        self._service = service
        self._options = options
        self._reader = ParameterReader(options)
        self._pending_requests = 0
        self._pending_characters = 0

    def create_endpoint(self, handler: Callable[[Parameters], Awaitable[object]]) -> Endpoint:
        """Wrap `handler` with parsing, authentication, admission control and error reporting."""

        async def handle_request(request: Request) -> Response:
            try:
                self._check_capacity(0)  # rejects without reading the body
                parameters = await self._reader.read_parameters(request)
                return JSONResponse(await self._run_handler(handler, parameters))
            except HTTPException:
                raise
            except TreeheapError as error:
                raise HTTPException(400, str(error)) from None
            except Exception as error:
                # The exception's message is omitted, because it can quote the client's text.
                frames = "".join(traceback.format_tb(error.__traceback__))
                logger.error("a request failed with %s:\n%s", type(error).__name__, frames)
                raise HTTPException(500, "internal server error") from None

        return handle_request

    def _check_capacity(self, character_count: int) -> None:
        max_pending_characters = MAX_PENDING_FULL_REQUESTS * self._options.max_characters
        if (
            self._pending_requests >= self._options.max_pending
            or self._pending_characters + character_count > max_pending_characters
        ):
            raise create_overload_error()

    async def _run_handler(
        self, handler: Callable[[Parameters], Awaitable[object]], parameters: Parameters
    ) -> object:
        character_count = parameters.character_count
        self._check_capacity(character_count)
        self._pending_requests += 1
        self._pending_characters += character_count
        try:
            return await handler(parameters)
        finally:
            self._pending_requests -= 1
            self._pending_characters -= character_count

    async def translate_texts(self, parameters: Parameters) -> object:
        result = await self._service.translate_request(parameters)
        fields: dict[str, list[object]] = {"translatedText": [text.text for text in result.texts]}
        if parameters.alternatives:
            fields["alternatives"] = [text.alternatives for text in result.texts]
        if result.detection:
            fields["detectedLanguage"] = [result.detection] * len(result.texts)
        if isinstance(parameters.q, str):
            return {name: values[0] for name, values in fields.items()}
        return fields

    async def detect_language(self, parameters: Parameters) -> object:
        registry = self._service.registry
        runs = list({run.source: run for run in registry.runs}.values())
        ranking = await asyncio.to_thread(registry.rank_runs, " ".join(parameters.texts), runs)
        return [detection for _, detection in ranking]

    async def inspect_text(self, parameters: Parameters) -> object:
        if not isinstance(parameters.q, str) or parameters.format != "text":
            raise InputError("/inspect takes one string as q, in the format text")
        result = await self._service.translate_request(parameters)
        [text] = result.texts
        lines = await asyncio.to_thread(inspect_lines, result.run.translator, text.lines)
        return {"translatedText": text.text, "alternatives": text.alternatives, "lines": lines}
