"""Whether a request to a model may be sent, and whether its reply may be read."""

from backsearch._block.block import Block
from backsearch._block.calls import raise_if_unanswered, report_tool_call
from backsearch._block.failing import raise_if_failed, report_leak
from backsearch._block.history import holds_later_history, holds_real_date, note_ids, note_reply
from backsearch._cutoff import real_now
from backsearch._errors import LeakWarning
from backsearch._gateway.protocols import (
    ModelReply,
    ModelRequest,
)

_PROVIDER_ADVICE = (
    "The model's provider runs it, so it cannot be pinned. Remove it, or list that name in "
    "as_of(allowed_tools=...) if it cannot read today's web."
)
_LATER_HISTORY = (
    "A request to a model holds an answer or a reply that was made at a later cutoff than {}, so it may tell "
    "of the future. Start a new thread, memory, chat engine, node cache or model cache for each date, or go "
    "through the dates in ascending order."
)
_REAL_DATE = (
    "A prompt holds today's real date, so the agent has probably read the clock. Give it the cutoff instead, "
    "from current_as_of() or run.instructions. If the date belongs there, pass allow_real_date=True."
)
_RECENT_DAYS = 2


def check_model_request(block: Block, request: ModelRequest) -> None:
    raise_if_failed()
    for name in request.searches():
        report_tool_call(name, "tool", "unpinned", "", advice=_PROVIDER_ADVICE)
    if not request.writes_text:
        return
    raise_if_unanswered()
    shown, cutoff = request.conversation, block.settings.cutoff
    if holds_later_history(shown.text, shown.ids, cutoff.instant):
        report_leak(_LATER_HISTORY.format(cutoff), LeakWarning)
    # A replay's prompts were checked on the day that they were recorded.
    is_checked = not (block.settings.allow_real_date or block.settings.offline)
    if is_checked and (real_now().date() - cutoff.date).days > _RECENT_DAYS and holds_real_date(shown.given):
        report_leak(_REAL_DATE, LeakWarning)


def check_model_reply(request: ModelRequest, reply: ModelReply) -> None:
    if not request.writes_text or reply.status != 200:
        return
    texts, ids = reply.texts_and_ids()
    shown = request.conversation
    note_ids(set(ids).difference(shown.ids))
    if request.thread is not None:
        note_ids([request.thread], accumulates=True)
    for text in texts:
        note_reply(text, shown.text)
