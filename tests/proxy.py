"""An HTTP proxy on loopback that counts requests and spoils those that a test chooses."""

import socket
import struct
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` gives None to pass a request on, or one of these:

    a status, answered without asking the server; "reset", which drops the connection likewise; "lost" and
    "lost-500", which do so after the server has acted; and "cut", which sends half of the body.
    """

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.requests = port, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mend()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def mend(self):
        self.fault = lambda method, path: None

    def spoil(self, method, part, *faults):
        """Give the next requests of this method, with `part` in their path, one fault each. Returns those left."""
        left = list(faults)
        self.fault = lambda how, path: left.pop(0) if left and how == method and part in path else None
        return left

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        if fault in (None, "lost", "lost-500", "cut"):
            upstream = HTTPConnection("127.0.0.1", self.server.upstream, timeout=30)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            reply = upstream.getresponse()
            status, headers, body = reply.status, dict(reply.getheaders()), reply.read()
            upstream.close()
        if fault in ("reset", "lost"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        if fault == "lost-500" or isinstance(fault, int):
            status, headers, body = 500 if fault == "lost-500" else fault, {}, b""
        headers.pop("Transfer-Encoding", None)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection |= fault == "cut"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
