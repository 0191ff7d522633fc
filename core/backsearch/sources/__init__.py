"""Where documents come from: `Source` to write your own, and the services that come with the package."""

from backsearch.sources._hosted import Hosted
from backsearch.sources._http import cache_info
from backsearch.sources._source import FetchRequest, SearchRequest, Source

__all__ = ["FetchRequest", "Hosted", "SearchRequest", "Source", "cache_info"]
