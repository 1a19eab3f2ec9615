"""An HTTP server on loopback, in a thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Response:
    chunks: Iterable[bytes] = ()
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


class LoopbackServer:
    """Answers POST requests with `respond`, until closed."""

    def __init__(self, respond: Callable[[Request], Response], port: int = 0) -> None:
        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                with suppress(ConnectionError):  # An interrupted agent hangs up.
                    body = self.rfile.read(int(self.headers.get("content-length", 0)))
                    response = respond(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                    self.send_response(response.status)
                    self.send_header("content-type", response.content_type)
                    for name, value in response.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    for chunk in response.chunks:
                        self.wfile.write(chunk)

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
