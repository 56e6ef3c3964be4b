import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Web(ThreadingHTTPServer):
    """Serves `pages`: a path gives bytes, or a function that answers by itself."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Page)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stall(self, page):
        page.answer(b"half", length=1000)
        self.closing.wait()


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path.partition("?")[0])
        if callable(page):
            page(self)
        else:
            self.answer(page or b"", status=404 if page is None else 200)

    def answer(self, body, status=200, length=None):
        self.send_response(status)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def start_web():
    started = []

    def start(tls=None):
        started.append(Web(tls))
        return started[-1]

    yield start
    for web in started:
        web.closing.set()
        web.shutdown()
        web.server_close()


@pytest.fixture
def web(start_web):
    return start_web()
