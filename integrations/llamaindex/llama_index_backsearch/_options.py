"""LlamaIndex's own name for `k`."""

from backsearch import ConfigurationError


def one_k(k: int | None, similarity_top_k: int | None) -> int | None:
    if k is not None and similarity_top_k not in (None, k):
        raise ConfigurationError("k and similarity_top_k are the same option. Give one of them.")
    return similarity_top_k if k is None else k
