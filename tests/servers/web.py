"""An HTTP server on loopback that logs requests, adds latency and injects faults.

It serves a folder, or stands in front of another loopback server such as the S3 one.
"""

import http.client
import math
import re
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mmap import ACCESS_READ, mmap
from pathlib import Path
from urllib.parse import unquote, urlsplit

_UNFORWARDED = {"connection", "transfer-encoding", "date", "server"}


@dataclass
class Request:
    method: str
    #: Decoded, and without the query.
    path: str
    query: str
    headers: dict
    #: How long the chain of finished requests was when this one came, itself included.
    trip: int
    sent_bytes: int = 0


@dataclass
class Fault:
    """``kind`` is a status code, or ``reset``, ``short`` (half the body) or ``stall``."""

    kind: int | str
    pattern: str = ""
    times: float = math.inf
    method: str | None = None
    #: How many matching requests pass first.
    after: int = 0
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def strikes(self, request):
        if self.method not in (None, request.method) or not re.search(self.pattern, request.path):
            return False
        self.after -= 1
        if self.after >= 0 or self.times <= 0:
            return False
        self.times -= 1
        return True


class WebServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, root=None, *, upstream=None, latency=0.0, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.upstream, self.latency = root and Path(root), upstream, latency
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.connections = 0
        #: Given a request and the reply that is due, as status, headers and body, it gives the reply to send.
        self.rewrite = lambda request, *reply: reply
        self.honours_ranges = self.sends_etags = self.sends_lengths = True
        #: A bucket that may not be listed answers 403 for a missing key.
        self.missing_status = 404
        self.requests, self.faults, self.round_trips = [], [], 0
        self.waves = {}
        #: The Content-Encoding that a path is said to have.
        self.encodings = {}
        self.lock, self.stopping = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, kind, pattern="", **details):
        self.faults.append(fault := Fault(kind, pattern, **details))
        return fault

    def hold(self, *counts):
        """Answer in waves: each ends when that many requests have come in all, or after ten seconds.

        Unlike latency, this shows which requests do not wait for each other however busy the machine is.
        """
        self.waves = {count: threading.Event() for count in counts}

    def reset(self):
        """Forget the log and the faults."""
        self.requests, self.faults, self.round_trips = [], [], 0

    def paths(self, method=None):
        return [request.path for request in self.requests if method in (None, request.method)]

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def handle_error(self, request, client_address):
        pass  # clients hang up, on purpose

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self):
        server, parts = self.server, urlsplit(self.path)
        payload = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            request = Request(self.command, unquote(parts.path), parts.query, headers, server.round_trips + 1)
            server.requests.append(request)
            fault = next((fault for fault in server.faults if fault.strikes(request)), None)
            number = len(server.requests)
        end = min((count for count in server.waves if count >= number), default=None)
        if end and (number == end or not server.waves[end].wait(10)):
            server.waves[end].set()
        kind = fault and fault.kind
        time.sleep(server.latency)
        if kind in ("reset", "stall"):
            server.stopping.wait(30 if kind == "stall" else 0)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        if isinstance(kind, int):
            status, headers, body = kind, dict(fault.headers), fault.body
        else:
            status, headers, body = self._forward(payload) if server.upstream else self._serve(request)
            status, headers, body = server.rewrite(request, status, headers, body)
        if server.sends_lengths and "transfer-encoding" not in headers:
            headers.setdefault("content-length", len(body))
        self.close_connection = kind == "short" or not server.sends_lengths
        body = b"" if self.command == "HEAD" else body[: len(body) // 2] if kind == "short" else body
        with server.lock:
            server.round_trips, request.sent_bytes = max(server.round_trips, request.trip), len(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PROPFIND = answer

    def _forward(self, payload):
        connection = http.client.HTTPConnection(urlsplit(self.server.upstream).netloc)
        try:
            connection.request(self.command, self.path, payload, dict(self.headers))
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders() if name.lower() not in _UNFORWARDED}
            return reply.status, headers, reply.read()
        finally:
            connection.close()

    def _serve(self, request):
        server = self.server
        if request.method not in ("GET", "HEAD"):
            return 405, {}, b""
        path = server.root / request.path.lstrip("/")
        if ".." in path.parts or not path.is_file():
            return server.missing_status, {}, b""
        found = path.stat()
        size, etag = found.st_size, f'"{found.st_mtime_ns:x}-{found.st_size:x}"'
        headers = {"etag": etag} if server.sends_etags else {}
        headers["last-modified"] = self.date_time_string(found.st_mtime)
        if request.path in server.encodings:
            headers["content-encoding"] = server.encodings[request.path]
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", "")) if server.honours_ranges else None
        start, stop = 0, size
        if span:
            start = int(span[1]) if span[1] else max(0, size - int(span[2]))
            stop = min(size, int(span[2]) + 1) if span[1] and span[2] else size
            if start >= size:
                return 416, {"content-range": f"bytes */{size}"}, b""
            headers["content-range"] = f"bytes {start}-{stop - 1}/{size}"
        if request.method == "HEAD":
            return 206 if span else 200, headers | {"content-length": stop - start}, b""
        with path.open("rb") as file:
            if stop - start > 1 << 26:  # a client that wants only the headers should not wait for this to be read
                return 206 if span else 200, headers, memoryview(mmap(file.fileno(), 0, access=ACCESS_READ))[start:stop]
            file.seek(start)
            return 206 if span else 200, headers, file.read(stop - start)
