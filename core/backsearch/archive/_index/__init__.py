"""The index on disk, and ranking from what was visible at a cutoff."""

from backsearch.archive._index.embedding import Embedder, load_embedder
from backsearch.archive._index.ranking import Index, Ranking
from backsearch.archive._index.writer import Writer

__all__ = ["Embedder", "Index", "Ranking", "Writer", "load_embedder"]
