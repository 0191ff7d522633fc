"""Answering a fetch's prompt, for sources that have no model to write a summary."""

from backsearch._support.extras import requires_extra


def excerpt_fields(text: str, prompt: str | None) -> dict[str, str | None]:
    """A page's `summary` and `summary_kind`: the passages that best match the prompt, if there is one."""
    if prompt is None:
        return {}
    with requires_extra("web"):
        from backsearch._text.passages import excerpts

    return {"summary": excerpts(text, prompt), "summary_kind": "excerpts"}
