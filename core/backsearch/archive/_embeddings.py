"""Sentence embeddings from an ONNX model, and the `vectors` table that stores them.

A capture's row holds one vector of signed bytes for each of its passages, end to end, and each passage's
start and end in the text. An archive begun in format 1 has one vector, of the opening, and no spans.
"""

import hashlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backsearch._block.calls import own_requests
from backsearch._errors import ConfigurationError
from backsearch._support.extras import requires_extra
from backsearch._support.progress import progress_bar
from backsearch._text.passages import Span, passage_spans

_HUB_NAMES = {"all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_WEIGHTS = "onnx/model.onnx"
_MAX_TOKENS = 256
_MAX_CHARS = 4000

_CAPTURES_PER_BATCH = 128
_TITLE_CHARS = 200


class Embedder:
    def __init__(self, name: str) -> None:
        with requires_extra("hybrid"):
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer

        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a thread pool would not survive a fork
        try:
            with own_requests():
                weights, vocabulary = _files(name)
            self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
            tokenizer: Any = Tokenizer.from_file(str(vocabulary))
            if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
                tokenizer.truncation = tokenizer.padding = None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_truncation()
                tokenizer.no_padding()
            self._tokenizer = tokenizer
        except ConfigurationError:
            raise
        except Exception as error:  # these libraries' errors share no narrower base
            raise ConfigurationError(
                f"Cannot load the embedding model {name!r}. Give a Hugging Face name or a folder that has "
                f"tokenizer.json and {_WEIGHTS}.",
                detail=str(error).partition("\n")[0],
            ) from error
        with own_requests(), weights.open("rb") as file:
            self.checksum = hashlib.file_digest(file, "sha256").hexdigest()

    def embed(self, text: str) -> bytes:
        """A vector of signed bytes. Texts go one at a time: in a batch, each would depend on the others."""
        tokens = list(self._tokenizer.encode(text[:_MAX_CHARS]).ids)
        ids = np.array([tokens[:-1][: _MAX_TOKENS - 1] + tokens[-1:]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(
            None, {slot.name: inputs[slot.name] for slot in self._session.get_inputs()}
        )
        vector = np.atleast_2d(output[0][0]).mean(axis=0)
        return bytes(np.rint(vector * (127 / (np.abs(vector).max() or 1))).astype(np.int8).tobytes())


def load_embedder(name: str) -> Embedder:
    folder = Path(name).expanduser()
    return _loaded(str(folder.resolve()) if folder.is_dir() else name)


_loaded = lru_cache(maxsize=2)(Embedder)


def _files(name: str) -> tuple[Path, Path]:
    if (folder := Path(name)).is_absolute():
        weights = folder / _WEIGHTS
        return weights if weights.exists() else folder / weights.name, folder / "tokenizer.json"
    with requires_extra("hybrid"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def download(file: str) -> Path:
        repository = _HUB_NAMES.get(name, name)
        # A cached copy wins, since a newer model would not match the stored vectors.
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))

    return download(_WEIGHTS), download("tokenizer.json")


def embed_new_captures(
    connection: sqlite3.Connection, embedder: Embedder, *, by_passage: bool, progress: bool
) -> None:
    """Embed, on every core, the captures that come after the last one with a vector."""
    (last,) = connection.execute("SELECT coalesce(max(id), -1) FROM vectors").fetchone()
    (count,) = connection.execute("SELECT count(*) FROM captures WHERE id > ?", (last,)).fetchone()
    captures = connection.execute("SELECT id, title, text FROM captures WHERE id > ? ORDER BY id", (last,))
    pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="backsearch-embed")
    try:
        with progress_bar(count, " captures", shown=progress, extra="hybrid", label="embedding") as advance:
            while batch := list(islice(captures, _CAPTURES_PER_BATCH)):
                jobs = []
                for capture_id, title, text in batch:
                    spans, texts = _passages(title, text) if by_passage else ([], [f"{title}\n{text}"])
                    jobs.append((capture_id, spans, pool.map(embedder.embed, texts)))
                for capture_id, spans, vectors in jobs:
                    _store(connection, capture_id, b"".join(vectors), spans)
                    advance()
    finally:
        pool.shutdown(cancel_futures=True)


def _passages(title: str, text: str) -> tuple[list[Span], list[str]]:
    """A capture's passages, and the text to embed for each. The title tells what a passage is part of."""
    spans = passage_spans(text) or [(0, 0)]
    return spans, [f"{title[:_TITLE_CHARS]}\n{text[start:end]}" for start, end in spans]


def _store(connection: sqlite3.Connection, capture_id: int, vectors: bytes, spans: list[Span]) -> None:
    if spans:
        row = capture_id, vectors, np.array(spans, "<u4").tobytes()
        connection.execute("INSERT INTO vectors (id, data, spans) VALUES (?, ?, ?)", row)
    else:  # format 1 has no column for them
        connection.execute("INSERT INTO vectors (id, data) VALUES (?, ?)", (capture_id, vectors))


class Vectors:
    """Every vector of an archive, in memory."""

    def __init__(self, connection: sqlite3.Connection, dimensions: int) -> None:
        ids, starts, packed = [], [], bytearray()
        for capture_id, data in connection.execute("SELECT id, data FROM vectors ORDER BY id"):
            ids.append(capture_id)
            starts.append(len(packed) // dimensions)
            packed += data
        self._ids, self._starts = np.array(ids, np.intp), np.array(starts, np.intp)
        self._vectors = _unpacked(packed, dimensions)
        self._squares = _squares(self._vectors)

    def similarities(self, query: bytes, captures: int) -> NDArray[np.float64]:
        """For each capture id, the cosine of the query with the capture's closest passage."""
        similarities = np.zeros(captures)
        cosines = _cosines(self._vectors, self._squares, query)
        similarities[self._ids] = np.maximum.reduceat(cosines, self._starts)
        return similarities


def closest_passage(connection: sqlite3.Connection, capture_id: int, query: bytes) -> Span:
    data, spans = connection.execute("SELECT data, spans FROM vectors WHERE id = ?", (capture_id,)).fetchone()
    vectors = _unpacked(data, len(query))
    closest = _cosines(vectors, _squares(vectors), query).argmax()
    start, end = np.frombuffer(spans, "<u4").reshape(-1, 2)[closest].tolist()
    return start, end


def _unpacked(packed: bytes | bytearray, dimensions: int) -> NDArray[np.int8]:
    return np.frombuffer(packed, np.int8).reshape(-1, dimensions)


def _squares(vectors: NDArray[np.int8]) -> NDArray[np.int32]:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32))


def _cosines(vectors: NDArray[np.int8], squares: NDArray[np.int32], query: bytes) -> NDArray[np.float64]:
    """The sums are of whole numbers. A sum of floats could depend on the other vectors in the archive."""
    vector = np.frombuffer(query, np.int8).astype(np.int32)
    products = np.einsum("ij,j->i", vectors, vector, dtype=np.int32)
    return np.asarray(products / np.maximum(np.sqrt(squares * float(vector @ vector)), 1))
