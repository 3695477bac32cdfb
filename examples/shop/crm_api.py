"""A stand-in for the CRM's API, on this machine alone: GET /customers?page=N."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

PAGE = 50


@contextmanager
def serving(customers: list[dict[str, Any]]) -> Iterator[str]:
    """Serve these customers, and give the address of their first page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = int(parse_qs(urlsplit(self.path).query).get("page", ["1"])[0])
            following = f"{address}?page={page + 1}" if page * PAGE < len(customers) else None
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"data": customers[(page - 1) * PAGE : page * PAGE], "next": following}).encode()
            )

        def log_message(self, format: str, *args: Any) -> None:
            """Keep requests off the terminal."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}/customers"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
