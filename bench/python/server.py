"""A threaded HTTP server on loopback, which prints its port."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROWS = [{"id": number, "name": f"row {number}"} for number in range(100)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        body = json.dumps(ROWS).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """The load generator ends by resetting its connections."""


server = Server(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
