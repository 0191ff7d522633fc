"""Finding answers in evidence files of format 1, which releases 0.1.0 to 0.3.0 wrote."""

import json
import re
from datetime import date
from functools import lru_cache
from hashlib import sha256
from weakref import WeakKeyDictionary

from backsearch._errors import CacheMissError
from backsearch._evidence import Answer, EvidenceFile

# Later releases keep the request elsewhere, and leave this column empty.
_OLD_KEYS = "SELECT key FROM answers WHERE length(request) > 0"

_SIGN_OF_SEARCH = re.compile(
    r'"type": "(url_citation|web_search_call|web_search_tool_result)"'
    r'|"(grounding_chunks|search_results)": \[\{'
)

# For each key of 0.2.0 whose answer has been served, today's key of the call that got it.
_served_to: WeakKeyDictionary[EvidenceFile, dict[bytes, bytes]] = WeakKeyDictionary()


def find_answer_of_0_3(file: EvidenceFile, key: bytes, run: object, repeat: int) -> Answer | None:
    """Return the run's own answer to this repeat of a call, or else the settled one, or else anyone's.

    Release 0.3.0 kept an answer that might change under a longer key, which added the run and the repeat.
    """

    def digest(value: object) -> bytes:
        return sha256(json.dumps(value, separators=(",", ":")).encode()).digest()

    own = key + digest([digest(run).hex(), repeat])[:16]
    query = f"{_OLD_KEYS} AND key BETWEEN ? AND ? ORDER BY key = ? DESC, key = ? DESC, rowid DESC LIMIT 1"
    found = file.query(query, key, key + b"\xff" * 16, own, key)
    return file.get(found[0][0]) if found else None


def find_answer_of_0_2(file: EvidenceFile, old_key: bytes | None, key: bytes, callee: str) -> Answer | None:
    """Return the answer that release 0.2.0 stored for the call whose key today is `key`.

    Two different calls may have the same old key. Only the first gets the answer, and the second is a miss.
    """
    if old_key is None or (answer := file.get(old_key)) is None:
        return None
    if _served_to.setdefault(file, {}).setdefault(old_key, key) != key:
        raise CacheMissError(
            f"The run is offline, and its evidence file cannot tell this call to {callee} from another that "
            "it has answered in this process: backsearch 0.2.0, which recorded it, did not note how they "
            "differ. Run it online with this file."
        )
    return answer


def searches_in_reply_of_0_2(reply: object) -> list[str]:
    """Return the searches that a stored reply shows. Release 0.2.0 did not store which ones were offered."""
    return ["web_search"] if _SIGN_OF_SEARCH.search(json.dumps(reply)) else []


def was_begun_by_0_2(file: EvidenceFile) -> bool:
    """Whether the file is from 0.2.0 or earlier, which recorded sources and tools only on request."""
    return not file.lists_releases


def has_only_models_of_0_2(file: EvidenceFile, day: date) -> bool:
    """Whether the day has model replies, and release 0.2.0 recorded them all."""
    query = """SELECT day FROM answers WHERE endpoint = 'model' GROUP BY day
        HAVING NOT max(instr(request, '"parts":') OR length(request) = 0)"""
    return was_begun_by_0_2(file) and str(day) in _days(file, query)


def predates_0_4(file: EvidenceFile, day: date) -> bool:
    """Whether the file has answers for the day, and only release 0.3.0 or an earlier one recorded them."""
    return str(day) in _days(file, "SELECT day FROM answers EXCEPT SELECT day FROM calls")


@lru_cache(maxsize=8)
def _days(file: EvidenceFile, query: str) -> frozenset[str]:
    return frozenset(day for (day,) in file.query(query))
