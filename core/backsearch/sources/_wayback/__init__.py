"""The Wayback Machine as a source: its addresses, its replies, and the way to a capture by the cutoff."""

from backsearch.sources._wayback.source import Wayback

__all__ = ["Wayback"]
