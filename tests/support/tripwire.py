"""A loopback stand-in for the whole internet, for tests in which real clients name real hosts."""

import socket
import socketserver
import threading
from contextlib import contextmanager

LOOPBACK = (None, "localhost", "127.0.0.1", "::1")


class Tripwire(socketserver.TCPServer):
    """Keeps whatever is sent to it, and answers nothing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.received = []

    def finish_request(self, request, client_address):
        self.received.append(request.recv(65536))


@contextmanager
def no_internet(monkeypatch):
    """Make the tripwire every client's proxy, let no name resolve, and fail if anything was tried."""
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **options):
        if host not in LOOPBACK:
            tripwire.received.append(host)
            raise socket.gaierror(f"{host} is not on loopback")
        return resolve(host, *args, **options)

    with Tripwire() as tripwire:
        threading.Thread(target=tripwire.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
        # Native clients resolve names by themselves, so only a proxy holds them.
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "DDGS_PROXY"):
            monkeypatch.setenv(name, tripwire.url)
        try:
            yield tripwire
        finally:
            tripwire.shutdown()
    assert tripwire.received == []
