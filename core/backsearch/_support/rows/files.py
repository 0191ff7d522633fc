"""Opening a user's file, compressed or not."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from backsearch._errors import BackSearchError, ConfigurationError, RowError

_BUFFER_BYTES = 1 << 16
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:[/\\]")  # with one slash, since Path() has merged the two


def local_file(path: str | os.PathLike[str]) -> Path:
    """The path of a file to read, with `~` expanded. A URL is refused."""
    file = Path(path).expanduser()
    if _URL.match(os.fspath(path)) and not file.exists():
        raise ConfigurationError(f"{path} is a URL, and only local files are read. Download it first.")
    return file


@contextmanager
def open_binary(path: Path) -> Iterator[tuple["io.BufferedReader[Any]", Callable[[], int]]]:
    """A file's decompressed bytes, and a function that tells how much of the file has been read."""
    try:
        with local_file(path).open("rb") as file, decompressed(file, str(path)) as stream:
            yield stream, file.tell if file.seekable() else lambda: 0
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror or error}.") from None


@contextmanager
def decompressed(stream: BinaryIO, name: str) -> Iterator["io.BufferedReader[Any]"]:
    """Undo gzip, zstd, xz or bzip2, if the stream has one. Reading damaged data raises `RowError`."""
    from xopen import xopen

    # xopen trusts a name's suffix over the content, but browsers decompress a download and keep its ".gz".
    unnamed = io.BufferedReader(_Reader(stream), _BUFFER_BYTES)
    with xopen(cast(BinaryIO, unnamed), "rb", threads=0) as opened:
        if opened is cast(BinaryIO, unnamed):
            yield unnamed
        else:
            yield io.BufferedReader(_DecompressingReader(opened, name), _BUFFER_BYTES)


class _Reader(io.RawIOBase):
    """The bytes of another stream, without its name."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _DecompressingReader(_Reader):
    """Gives the failures of every decompressor, each of which has its own exceptions, as one error."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        super().__init__(stream)
        self._name = name

    def readinto(self, buffer: Any) -> int:
        try:
            return super().readinto(buffer)
        except BackSearchError:
            raise
        except Exception as error:
            raise RowError(f"{self._name}: the compressed data is damaged or cut short ({error}).") from None
