"""Archives of your own documents, in one file, ranked without hindsight."""

from backsearch._support.extras import requires_extra

with requires_extra("archive"):
    from backsearch.archive._archive import Archive
    from backsearch.archive._cc_news import pull_cc_news
    from backsearch.archive._events import pull_wikipedia_events
    from backsearch.archive._format import ArchiveInfo
    from backsearch.archive._ingest import AddReport
    from backsearch.archive._pull import PullReport

__all__ = ["AddReport", "Archive", "ArchiveInfo", "PullReport", "pull_cc_news", "pull_wikipedia_events"]
