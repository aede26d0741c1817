import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Endpoint(ThreadingHTTPServer):
    """Speaks OpenAI's chat protocol. It gives its `answers` in turn: a dictionary, a raw text, or a status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Chat)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.requests, self.keys, self.tokens = [], [], [], 900

    def will_say(self, *answers):
        blank = {"failure": "error", "quote": "", "version": "", "script": ""}
        self.answers = [json.dumps(blank | each) if isinstance(each, dict) else each for each in answers]
        self.requests.clear()

    def questions(self):
        return [each["messages"][-1]["content"] for each in self.requests]


class _Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.keys.append(self.headers["Authorization"])
        answer = server.answers.pop(0) if server.answers and self.path == "/v1/chat/completions" else 404
        if isinstance(answer, int):
            status, body = answer, {"error": {"message": f"Not with {self.headers['Authorization']}"}}
        else:
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": answer},
            }
            status, body = 200, {"choices": [choice], "usage": {"total_tokens": server.tokens}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
