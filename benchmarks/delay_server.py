"""A loopback server, in a process of its own, that gives one made-up reply after a fixed delay.

It is as cheap as it can be, so that a benchmark measures the client.
"""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_DOCUMENT = {
    "host": "news.example",
    "crawl_date": "2025-12-10T20:24:28Z",
    "publish_date": "2025-12-10T08:00:00Z",
}
_SENTENCE = "This sentence stands in for the text of a news article. "
_HITS = [
    {**_DOCUMENT, "url": f"https://news.example/{n}", "title": f"Story {n}", "snippet": _SENTENCE * 5}
    for n in range(5)
]
SEARCH_REPLY = {"mode": "hybrid", "hits": _HITS, "candidates": 5, "timing": {"total_ms": 1}}
FETCH_REPLY = {**_DOCUMENT, "url": "https://news.example/0", "title": "Story 0", "text": _SENTENCE * 80}
CHAT_REPLY = {
    "id": "chat",
    "object": "chat.completion",
    "created": 0,
    "model": "gpt-4o",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "A made-up reply. " * 30}}],
    "usage": {"prompt_tokens": 25_000, "completion_tokens": 100, "total_tokens": 25_100},
}


def _response(reply: object) -> bytes:
    body = json.dumps(reply).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


_SEARCH, _FETCH, _CHAT = map(_response, (SEARCH_REPLY, FETCH_REPLY, CHAT_REPLY))


class _Connection(asyncio.Protocol):
    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._received = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not ended or len(body) < (int(length[1]) if length else 0):
            return
        self._received = b""
        response = _FETCH if head.startswith(b"POST /fetch") else _SEARCH
        response = _CHAT if head.startswith(b"POST /chat") else response
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, self._transport.write, response)
        else:
            self._transport.write(response)


async def _serve(delay: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(delay), "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until the benchmark ends, however it does


@contextmanager
def delay_server(delay: float) -> Iterator[str]:
    """Yield the base URL of a server whose five hits were captured on 2025-12-10."""
    command = [sys.executable, __file__, str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
