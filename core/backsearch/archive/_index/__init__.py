"""The index on disk (terms, hosts and embeddings), and ranking from what was visible at a cutoff."""

from backsearch.archive._index.embedding import Embedder, load_embedder
from backsearch.archive._index.maintenance import rebuild_index, remove_captures
from backsearch.archive._index.ranking import Index
from backsearch.archive._index.search import Match, Query, find_matches
from backsearch.archive._index.vectors import embed_new_captures
from backsearch.archive._index.writer import Writer

__all__ = [
    "Embedder",
    "Index",
    "Match",
    "Query",
    "Writer",
    "embed_new_captures",
    "find_matches",
    "load_embedder",
    "rebuild_index",
    "remove_captures",
]
