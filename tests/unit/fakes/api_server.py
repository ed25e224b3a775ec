"""A stand-in API server on the loopback interface."""

import http.server
import json
import queue
import ssl


class ApiServer(http.server.ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.items, self.requests, self.status = [], [], 200
        # None ends a watch.
        self.events = queue.Queue()
        # If set, the answers to give, in turn.
        self.script = None
        # The Kubernetes Events that were sent, taken or not, and the status, headers and body of the answer.
        self.posted, self.answer_to = [], lambda event: (201, {}, event)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body["kind"] == "Event":
            self.server.requests.append((self.path, self.headers["Authorization"]))
            self.server.posted.append(body)
            status, headers, answer = self.server.answer_to(body)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
        elif self.server.script:
            self.do_GET()
        else:
            self._answer([{"status": {"userInfo": {"username": "system:node:worker-1"}}}])

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        if self.server.script:
            self.server.script.answer(self)
        elif "watch=1" in self.path and self.server.status == 200:
            self._answer(iter(self.server.events.get, None))
        else:
            self._answer([{"metadata": {"resourceVersion": "1"}, "items": self.server.items}])

    def _answer(self, documents):
        self.send_response(self.server.status)
        self.end_headers()
        for document in documents:
            self.wfile.write(json.dumps(document).encode() + b"\n")

    def log_message(self, *arguments):
        pass
