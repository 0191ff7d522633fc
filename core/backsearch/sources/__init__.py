"""Where documents come from: `Source` to write your own, and the services that come with the package."""

# The names imported `as` themselves are for the client and the archive, and are not public.
from backsearch._evidence import cache_info
from backsearch.sources._contact import read_contact as read_contact
from backsearch.sources._contact import user_agent as user_agent
from backsearch.sources._edgar import Edgar
from backsearch.sources._hosted import Hosted
from backsearch.sources._source import Document as Document
from backsearch.sources._source import FetchRequest, SearchRequest, Source
from backsearch.sources._source import HttpSource as HttpSource
from backsearch.sources._source import capture_time_of as capture_time_of
from backsearch.sources._source import flaw_in_page as flaw_in_page
from backsearch.sources._source import flaw_in_result as flaw_in_result
from backsearch.sources._wayback import Wayback
from backsearch.sources._wikipedia import MediaWikiApi as MediaWikiApi
from backsearch.sources._wikipedia import Wikipedia
from backsearch.sources._wikipedia import render_wikitext as render_wikitext

__all__ = ["Edgar", "FetchRequest", "Hosted", "SearchRequest", "Source", "Wayback", "Wikipedia", "cache_info"]
