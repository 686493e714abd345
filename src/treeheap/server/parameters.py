"""Reads and validates request parameters, which clients send as JSON, as a form or in the query string."""

import asyncio
import codecs
from collections.abc import AsyncGenerator
from typing import Annotated, Literal
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from treeheap.errors import InputError
from treeheap.server.access import check_api_key
from treeheap.server.options import ServerOptions

BODY_TIMEOUT_SECONDS = 30.0
MAX_BUFFERED_BODIES = 32  # the bodies being received may total this many of the maximum size
MAX_FORM_FIELDS = 1000
MAX_GLOSSARY_TERMS, MAX_TERM_CHARACTERS = 1000, 200

Term = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TERM_CHARACTERS)]
Terms = Annotated[dict[Term, Term], msgspec.Meta(max_length=MAX_GLOSSARY_TERMS)]


class Parameters(msgspec.Struct, frozen=True):
    """LibreTranslate's parameters. Unknown ones are ignored, as they are there."""

    q: str | list[str]
    source: str = ""
    target: str = ""
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0)] = 0
    glossary: Terms = {}

    @property
    def texts(self) -> list[str]:
        """`q` as a list."""
        return [self.q] if isinstance(self.q, str) else self.q

    @property
    def character_count(self) -> int:
        """The length of the texts joined by line breaks, so that empty texts also count."""
        return sum(map(len, self.texts)) + max(len(self.texts) - 1, 0)


def create_overload_error() -> HTTPException:
    """Return the HTTP 429 error."""
    return HTTPException(429, "too many requests; try again shortly", {"Retry-After": "1"})


class ParameterReader:
    """Parses and authenticates requests, and bounds the memory of those still being received."""

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._buffered_bytes = 0

    async def read_parameters(self, request: Request) -> Parameters:
        """Return the validated parameters of `request`.

        Raises:
            InputError: A parameter is missing or malformed, or the text exceeds `max_characters`.
            HTTPException: The API key is wrong, the body is too large or too slow, or the server is full.
        """
        values = await _decode_values(request, await self._read_body(request))
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        bearer_token = token if scheme.lower() == "bearer" else None
        check_api_key(self._options.api_key, values.get("api_key") or bearer_token)

        # Clients send null or an empty field for an option that they do not set.
        values = {
            name: value for name, value in values.items() if value is not None and (value or name == "q")
        }
        if "q" not in values:
            raise InputError("missing parameter q")
        if isinstance(glossary := values.get("glossary"), str):
            values["glossary"] = _decode_json_object(glossary.encode(), "glossary")
        try:
            parameters = msgspec.convert(values, Parameters, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"invalid parameter: {error}") from None
        if parameters.character_count > self._options.max_characters:
            raise InputError(
                f"q has {parameters.character_count:,} characters, and the limit is "
                f"{self._options.max_characters:,}; split it"
            )
        return parameters

    async def _read_body(self, request: Request) -> bytes:
        max_bytes = self._options.max_request_bytes
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._buffered_bytes += len(chunk)
                    if len(body) > max_bytes:
                        raise InputError(f"the request exceeds the limit of {max_bytes:,} bytes; split it")
                    if self._buffered_bytes > MAX_BUFFERED_BODIES * max_bytes:
                        raise create_overload_error()
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, "the request body did not arrive", {"Connection": "close"}) from None
        finally:
            self._buffered_bytes -= len(body)
        return bytes(body)


async def _decode_values(request: Request, body: bytes) -> dict[str, object]:
    values = _decode_form(request.scope["query_string"])
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = body.removeprefix(codecs.BOM_UTF8)  # a body read from a file that Windows saved
    if not body:
        return values
    if media_type == "multipart/form-data":
        return values | await _decode_multipart(request, body)
    # curl and fetch label a JSON body as a form or as plain text unless they are told otherwise.
    if media_type.endswith("json") or body.lstrip().startswith(b"{"):
        return values | _decode_json_object(body, "the request body")
    return values | _decode_form(body)


def _decode_json_object(content: bytes, name: str) -> dict[str, object]:
    try:
        return msgspec.json.decode(content, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} is not a JSON object in UTF-8: {error}") from None


def _decode_form(content: bytes) -> dict[str, object]:
    try:
        fields = parse_qsl(
            content.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    except UnicodeError:
        raise InputError("the parameters are not encoded in UTF-8") from None
    except ValueError:
        raise InputError(f"the request has more than {MAX_FORM_FIELDS:,} parameters") from None
    return _collect_fields(fields)


async def _decode_multipart(request: Request, body: bytes) -> dict[str, object]:
    async def stream_body() -> AsyncGenerator[bytes]:
        yield body

    parser = MultiPartParser(
        request.headers, stream_body(), max_files=0, max_fields=MAX_FORM_FIELDS, max_part_size=len(body)
    )
    try:
        body.decode()  # the parser would read other bytes as Latin-1
        form = await parser.parse()
    except MultiPartException, ValueError:
        raise InputError("the request body is not a multipart form of text fields in UTF-8") from None
    return _collect_fields([(name, str(value)) for name, value in form.multi_items()])


def _collect_fields(fields: list[tuple[str, str]]) -> dict[str, object]:
    """Return the fields by name. A repeated `q` becomes a list."""
    values: dict[str, object] = dict(fields)
    texts = [value for name, value in fields if name == "q"]
    if len(texts) > 1:
        values["q"] = texts
    return values
