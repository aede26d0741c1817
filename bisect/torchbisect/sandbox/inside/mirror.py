# mypy: ignore-errors
"""Answers a repro's downloads from what the host has fetched for it.

At one that the host has yet to hear of, the process ends. The host then fetches it and starts the run anew.
"""

import json
import os
import sys


class Mirror:
    def __init__(self, settings, record):
        self.settings, self.record = settings, record

    def is_allowed(self, url):
        from fnmatch import fnmatchcase

        return any(fnmatchcase("/".join(url.split("/")[:3]), each) for each in self.settings["origins"])

    def answer(self, url):
        """The status, the headers and the body's path, or else why it was not fetched."""
        self.record("downloads", url)
        folder = self.settings["fetched"].get(url)
        if folder:
            with open(folder + "/head") as file:
                head = json.load(file)
            return head["status"], head["headers"], folder + "/body"
        why = self.settings["refused"].get(url) or self.settings["closed"]
        if not why:
            self.give_up(url + " was not fetched")
        return "{} was not fetched: {}".format(url, why)  # noqa: UP032

    def give_up(self, why):
        os.write(2, ("\nURLError: " + why + "\n").encode())
        os._exit(1)

    def serve_urllib(self, module):
        """`torch.hub` and torchvision download through it."""
        do_open = module.AbstractHTTPHandler.do_open

        def opened(handler, connection, request, **options):
            url = request.full_url.partition("#")[0]
            if request.get_method() not in ("GET", "HEAD") or not self.is_allowed(url):
                return do_open(handler, connection, request, **options)
            answer = self.answer(url)
            if isinstance(answer, str):
                raise module.URLError(answer)
            headers = sys.modules["http.client"].HTTPMessage()
            for name, value in answer[1].items():
                headers[name] = value
            response = module.addinfourl(open(answer[2], "rb"), headers, url, answer[0])  # noqa: SIM115
            response.msg, response.length = "", int(headers["Content-Length"])
            return response

        module.AbstractHTTPHandler.do_open = opened

    def serve_hub(self):
        """The Hub's client changes its HTTP library between versions, but all of them take another endpoint."""
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        endpoint = os.environ.setdefault("TORCHBISECT_HUB", endpoint)
        if not self.is_allowed(endpoint):
            return
        import shutil
        import socketserver
        import threading
        from http.server import BaseHTTPRequestHandler

        mirror = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                answer = mirror.answer(endpoint + self.path)
                if isinstance(answer, str):
                    mirror.give_up(answer)
                self.send_response(answer[0])
                for name, value in answer[1].items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command == "GET":
                    with open(answer[2], "rb") as file:
                        shutil.copyfileobj(file, self.wfile)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        os.environ.update(
            HF_ENDPOINT="http://127.0.0.1:" + str(server.server_address[1]), HF_HUB_DISABLE_XET="1"
        )
