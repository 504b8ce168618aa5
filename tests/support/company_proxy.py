"""An HTTP proxy on loopback that, like a company's, reaches upstream and nothing on its client's machine."""

import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class CompanyProxy:
    url: str = ""
    passed: list = field(default_factory=list)
    refused: list = field(default_factory=list)

    def environment(self, no_proxy="localhost,10.0.0.0/8,fd00::/8"):
        names = {"HTTP_PROXY": self.url, "HTTPS_PROXY": self.url, "NO_PROXY": no_proxy}
        return names | {name.lower(): value for name, value in names.items()}


@contextmanager
def proxy_to(upstream):
    proxy, allowed = CompanyProxy(), urlsplit(upstream).netloc

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            url = urlsplit(self.path)
            if url.netloc != allowed:
                proxy.refused.append(f"{self.command} {self.path}")
                return self.send_error(403)
            proxy.passed.append(url.path)
            with closing(HTTPConnection(allowed)) as connection:
                connection.request(self.command, url.path, headers=dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in [*answer.getheaders(), ("Connection", "close")]:
                    self.send_header(name, value)
                self.end_headers()
                while piece := answer.read1():
                    self.wfile.write(piece)
            return None

        do_GET = do_HEAD = do_POST = do_PATCH = do_CONNECT = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
