"""Access control: the Host header, the Origin header and the API key."""

import secrets
import socket

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from treeheap.server.options import ServerOptions, is_loopback, parse_host_name, parse_ip_address


class HostAndOriginMiddleware:
    """Rejects the requests that another website can make through a user's browser.

    The Host check prevents DNS rebinding. The Origin check is needed in addition to CORS, which only hides
    the response to a cross-origin form and still lets the request run.
    """

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app = app
        self._origins = options.origins
        self._is_public = not is_loopback(options.host)
        self._host_names = {parse_host_name(host) for host in options.allow_hosts}
        if self._is_public:
            self._host_names |= {options.host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host, origin = headers.get("host", ""), headers.get("origin")
            if not self._is_allowed_host(host):
                handler = JSONResponse({"error": "this Host is not allowed; see `allow_hosts`"}, 400)
            elif origin is not None and not self._is_allowed_origin(origin.lower(), host.lower()):
                handler = JSONResponse({"error": "this Origin is not allowed; see `allow_origins`"}, 403)
        await handler(scope, receive, send)

    def _is_allowed_host(self, host: str) -> bool:
        name = parse_host_name(host)
        if name is None:
            return False
        if name in self._host_names or is_loopback(name):
            return True
        return self._is_public and parse_ip_address(name) is not None  # an address cannot be rebound

    def _is_allowed_origin(self, origin: str, host: str) -> bool:
        return origin in (f"http://{host}", f"https://{host}", *self._origins) or "*" in self._origins


def check_api_key(expected: str | None, received: object) -> None:
    """Raise HTTP 403 unless `received` is the key. Without `expected`, any value is accepted."""
    if not expected:
        return
    received_bytes = received.encode(errors="surrogatepass") if isinstance(received, str) else b""
    if not secrets.compare_digest(received_bytes, expected.encode(errors="surrogatepass")):
        raise HTTPException(403, "invalid API key" if received else "this server requires an api_key")
