"""Sentence embeddings from an ONNX model."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from backsearch._errors import ConfigurationError
from backsearch._support.extras import requires_extra

_HUB_NAMES = {"all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_WEIGHTS = "onnx/model.onnx"
_MAX_TOKENS = 256
_MAX_CHARS = 4000


class Embedder:
    def __init__(self, name: str) -> None:
        with requires_extra("hybrid"):
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer

        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a thread pool would not survive a fork
        try:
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
        with weights.open("rb") as file:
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
