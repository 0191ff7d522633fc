"""Archives of your own documents, in one file, ranked without hindsight."""

from backsearch._support.extras import requires_extra

with requires_extra("archive"):
    from backsearch.archive._archive import Archive
    from backsearch.archive._pull import PullReport, pull_cc_news, pull_wikipedia_events
    from backsearch.archive._reports import AddReport, ArchiveInfo

__all__ = ["AddReport", "Archive", "ArchiveInfo", "PullReport", "pull_cc_news", "pull_wikipedia_events"]
