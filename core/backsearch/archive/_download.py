"""Streaming large files from a busy server, one at a time, and resuming when a connection breaks."""

import io
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx

from backsearch._block.calls import own_requests
from backsearch._block.unanswered import is_answer
from backsearch._errors import ServiceUnavailableError
from backsearch._http import Backoff, retry_after
from backsearch.sources import read_contact, user_agent


class Downloader:
    """Reads files under one base URL. A request is tried again until `retry_timeout` has passed."""

    def __init__(self, base_url: str, contact: str | None, retry_timeout: float) -> None:
        headers = {"User-Agent": user_agent(read_contact(contact)), "Accept-Encoding": "identity"}
        self._client = httpx.Client(base_url=base_url, headers=headers, timeout=60, follow_redirects=True)
        self._retry_timeout = retry_timeout

    def close(self) -> None:
        self._client.close()

    def size(self, path: str) -> int | None:
        """A file's size in bytes, if the server tells it."""
        with closing(self._request("HEAD", path, {}, Backoff(self._retry_timeout))) as response:
            return _stated_size(response)

    @contextmanager
    def open(
        self, path: str, on_bytes: Callable[[int], object] = lambda _: None
    ) -> Iterator[io.BufferedReader]:
        """A file as a stream. `on_bytes` is told the size of each piece that arrives."""
        with closing(self._pieces(path, on_bytes)) as pieces:
            yield io.BufferedReader(_PieceReader(pieces))

    def _pieces(self, path: str, on_bytes: Callable[[int], object]) -> Generator[bytes, None, None]:
        received, backoff = 0, Backoff(self._retry_timeout)
        while True:
            headers = {"Range": f"bytes={received}-"} if received else {}
            with closing(self._request("GET", path, headers, backoff)) as response:
                # A server that ignores the range starts from the beginning again.
                position = received if response.status_code == 206 else 0
                try:
                    for piece in response.iter_raw():
                        position += len(piece)
                        if position > received:
                            new, received = piece[received - position :], position
                            backoff = Backoff(self._retry_timeout)  # progress starts the clock anew
                            on_bytes(len(new))
                            yield new
                except httpx.HTTPError as error:
                    _wait(backoff, path, "a broken connection", detail=str(error))
                    continue
            if self._is_whole(path, response, received):
                return
            _wait(backoff, path, "a reply that was cut short")

    def _is_whole(self, path: str, response: httpx.Response, received: int) -> bool:
        """A reply with no length ends when its connection does, and a WARC file may end after any record."""
        size = _stated_size(response)
        if size is not None or (size := self.size(path)) is not None:
            return received >= size
        if "chunked" in response.headers.get("Transfer-Encoding", "").lower():
            return True  # its last chunk has come
        raise ServiceUnavailableError(
            f"The server states no size for {path}, so a download that is cut short would pass for whole. "
            "Use a server that sends Content-Length."
        )

    def _request(self, method: str, path: str, headers: dict[str, str], backoff: Backoff) -> httpx.Response:
        request = self._client.build_request(method, path, headers=headers)
        while True:
            try:
                with own_requests():
                    response = self._client.send(request, stream=True)
            except httpx.HTTPError as error:
                _wait(backoff, path, "no connection", detail=str(error))
                continue
            status = response.status_code
            if status in (200, 206):
                return response
            response.close()
            if is_answer(status):
                raise ServiceUnavailableError(f"{response.url} gave HTTP {status}.", status=status)
            _wait(backoff, path, f"HTTP {status}", asked=retry_after(response.headers))


def _stated_size(response: httpx.Response) -> int | None:
    """The size of the whole file."""
    header = "Content-Range" if response.status_code == 206 else "Content-Length"
    size = response.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _wait(backoff: Backoff, path: str, problem: str, *, asked: float = 0, detail: str | None = None) -> None:
    """Sleep before the next attempt, or raise if there is no time left for one."""
    seconds = backoff.after(asked, False, time.monotonic())
    if seconds is None:
        raise ServiceUnavailableError(
            f"The download of {path} ended in {problem}. What was added is kept: run the same pull again "
            "later to go on.",
            detail=detail,
        )
    time.sleep(seconds)


class _PieceReader(io.RawIOBase):
    """A stream of the bytes that an iterator gives."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)
