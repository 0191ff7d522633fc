"""Whether a request to a model may be sent, and whether its reply may be read."""

from backsearch._block.block import Block
from backsearch._block.calls import is_allowed, report_tool_call
from backsearch._block.failing import raise_if_failed, report_leak
from backsearch._block.history import (
    is_known_id,
    note_ids,
    note_instructions,
    note_reply,
    refuse_later_history,
)
from backsearch._block.real_date import holds_real_date
from backsearch._block.unanswered import raise_if_unanswered
from backsearch._cutoff import real_now
from backsearch._errors import LeakWarning
from backsearch._gateway.conversation import short_id
from backsearch._gateway.protocols import ModelReply, ModelRequest
from backsearch._gateway.searches import sign_of_search

_SEARCH = "The model's provider runs it, so it cannot be pinned. Remove it"
_URL = "The model's provider would fetch that URL as it is today. Send the file's content instead"
_STORED = (
    "The model's provider keeps it, and no block put it there, so its text and tools cannot be checked. Send "
    "them in the request instead"
)
_UNREADABLE = (
    "The body of this request to a model cannot be read, so it cannot be checked. Send it as plain JSON"
)
_SEARCHED = (
    "The model's reply holds {!r}, which shows that its provider searched. Turn that off in the settings of "
    "the provider or proxy"
)
_REAL_DATE = "A prompt holds today's real date{} If the date belongs there, pass allow_real_date=True."
_CLOCK_IS_OFF = (
    ", so the agent has probably read the clock. Pass clock=True to as_of() to show it the cutoff."
)
_CLOCK_IS_ON = (
    " despite clock=True. The agent read it before the block began, or from time.time(). Import and build "
    "the agent inside the block, or give it current_as_of()."
)
_RECENT_DAYS = 2


def check_model_request(block: Block, request: ModelRequest) -> None:
    """Raise if the request could show the model the future, or if the block should ask no more models."""
    raise_if_failed()
    if not request.shows_text:
        return
    access, shown, cutoff = request.access, request.conversation, block.settings.cutoff
    stored = [*access.stored, *request.downloads]
    _report(access.searches, _SEARCH)
    _report(access.urls, _URL)
    _report([name for name in stored if not is_known_id(short_id(name))], _STORED)
    _report([] if request.is_readable else [request.path], _UNREADABLE)
    raise_if_unanswered()
    refuse_later_history(shown.text, cutoff, [*request.ids, *map(short_id, stored)], shown.turns)
    note_instructions(shown.instructions)
    # A replay's prompts were checked on the day that they were recorded.
    is_checked = not (block.settings.allow_real_date or block.settings.offline)
    if is_checked and (real_now().date() - cutoff.date).days > _RECENT_DAYS and holds_real_date(shown.given):
        report_leak(_REAL_DATE.format(_CLOCK_IS_ON if block.settings.clock else _CLOCK_IS_OFF), LeakWarning)


def check_model_reply(request: ModelRequest, reply: ModelReply) -> None:
    """Remember a reply, live or replayed, and raise if it shows a search that nobody vouched for."""
    reply.is_from_storage = request.job == "storage"
    if not request.shows_text or not 200 <= reply.status < 300:
        return
    texts, ids = reply.texts_and_ids()
    note_ids(set(map(short_id, ids)).difference(request.ids))
    if request.thread is not None:
        note_ids([request.thread], accumulates=True)
    note_reply(texts, request.conversation.text, request.conversation.turns)
    # A search that the request itself asked for has been judged already.
    if request.access.may_search_web:
        return
    if sign := sign_of_search(reply.events, may_be_search_model=bool(request.fields.get("disable_search"))):
        reply.is_refused = not is_allowed("web_search")
        _report(["web_search"], _SEARCHED.format(sign))


def _report(names: list[str], advice: str) -> None:
    """Refuse each of a provider's features as an unpinned tool, unless `allowed_tools` lists it."""
    for name in dict.fromkeys(names):
        way_out = f"or pass allowed_tools=[{name!r}] to as_of() if it cannot show anything after the cutoff."
        report_tool_call(name, "tool", "unpinned", "", advice=f"{advice}, {way_out}")
