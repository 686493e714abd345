"""uvicorn's httptools protocol, with the header size limit that it lacks.

The h11 protocol has such a limit, but takes twice the CPU time per request.
"""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 128 * 1024  # the request line, the headers and any trailers


class BoundedHttpProtocol(HttpToolsProtocol):
    """Closes a connection once a request exceeds `MAX_HEADER_BYTES` outside its body."""

    _header_bytes = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the URL and headers exceed {MAX_HEADER_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._header_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()
