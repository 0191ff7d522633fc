"""`Wayback`: its options, and the page that it returns."""

from backsearch._support.domains import host_of
from backsearch._support.extras import requires_extra
from backsearch._support.options import WAYBACK_URL_VARIABLE, read_base_url
from backsearch.sources._contact import read_contact
from backsearch.sources._excerpts import excerpt_fields
from backsearch.sources._source import Document, FetchRequest, HttpSource
from backsearch.sources._wayback.addresses import read_address

_DEFAULT_BASE_URL = "https://web.archive.org"


class Wayback(HttpSource):
    """Any web page as the Wayback Machine last captured it by the cutoff. Free, with the `web` extra.

        client = BackSearchClient(source=Wayback())
        client.fetch("https://www.federalreserve.gov/", as_of="2023-03-01")

    It cannot search, and never contacts the page's own site.

    Args:
        contact: Your email address or web page, sent in the User-Agent header if you give one. Default:
            `BACKSEARCH_CONTACT`.
        base_url: The archive's root. Default: `BACKSEARCH_WAYBACK_URL`, or else the Internet Archive's.
    """

    name = "wayback"
    description = "the Wayback Machine's copies of web pages"
    ranks_with_hindsight = False
    matches_urls_exactly = False

    def __init__(self, *, contact: str | None = None, base_url: str | None = None) -> None:
        # Imported here, since importing `backsearch.sources` must need no extra.
        with requires_extra("web"):
            import brotli  # type: ignore[import-untyped]  # noqa: F401  (some captures are compressed with it)

            from backsearch.sources._wayback.service import WaybackService

        url = read_base_url(base_url, WAYBACK_URL_VARIABLE, _DEFAULT_BASE_URL)
        self._archive = WaybackService(url, read_contact(contact))
        super().__init__(self._archive)

    def fetch(self, request: FetchRequest) -> Document | None:
        from backsearch.sources._wayback.lookup import Lookup

        capture = Lookup(self._archive, request.cutoff).page(self._original(request.url))
        if capture is None:
            return None
        title, text = capture.title_and_text()
        page = {"url": capture.url, "title": title, "text": text, "crawl_date": capture.time}
        return {**page, **excerpt_fields(text, request.prompt)}

    def _original(self, url: str) -> str:
        """A link into the archive stands for the page itself. The time in it is not the cutoff."""
        hosts = host_of(self.location), host_of(_DEFAULT_BASE_URL)
        while host_of(url) in hosts and (address := read_address(url)):
            url = address.url
        return url
