"""The hosted BackSearch service. All that is particular to its vendor is here."""

from backsearch.sources._hosted.source import Hosted

__all__ = ["Hosted"]
