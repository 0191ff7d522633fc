"""What the sample archive holds on either side of 15 January 2026."""

import json
from importlib.resources import files

from tests.support.service import EARLY

REWRITTEN = "https://bank-of-ardenia.example/policy-rate"
EARLIER_TEXT = "The policy rate is 4.25 percent"

_CAPTURES = list(
    map(json.loads, files("backsearch._sample").joinpath("captures.jsonl").read_bytes().splitlines())
)
_EARLIER = " ".join(each["text"] for each in _CAPTURES if each["crawl_date"][:10] <= EARLY)
_LATER = [opening for each in _CAPTURES if (opening := each["text"][:40]) not in _EARLIER]


def assert_nothing_later(shown):
    assert "The policy rate is 4.00 percent. The com" in _LATER
    assert [opening for opening in _LATER if opening in str(shown)] == []
