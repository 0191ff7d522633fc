"""The client: it resolves the cutoff, asks its sources, gates every document and records it."""

from backsearch._client.client import BackSearchClient

__all__ = ["BackSearchClient"]
