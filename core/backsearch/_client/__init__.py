"""The client: it resolves the cutoff, asks a source, gates every document and records it."""

from backsearch._client.client import BackSearchClient
from backsearch._client.steps import Call, Steps

__all__ = ["BackSearchClient", "Call", "Steps"]
