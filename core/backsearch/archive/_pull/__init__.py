"""Filling an archive from public collections of dated news."""

from backsearch.archive._pull.cc_news import pull_cc_news
from backsearch.archive._pull.destination import PullReport
from backsearch.archive._pull.events import pull_wikipedia_events

__all__ = ["PullReport", "pull_cc_news", "pull_wikipedia_events"]
