"""Checking the text of a query, URL or prompt."""

from backsearch._errors import InvalidRequestError

MAX_QUERY_CHARS = 10_000


def encodable(text: str) -> str:
    """The text with any half of a surrogate pair, which JSON allows and UTF-8 does not, replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_text(value: object, name: str, *, shortest: int = 0, longest: int = MAX_QUERY_CHARS) -> str:
    if not isinstance(value, str):
        raise InvalidRequestError(f"{name} must be text.")
    if len(value.strip()) < shortest:
        raise InvalidRequestError(f"{name} is too short: give {shortest} or more characters.")
    if len(value) > longest:
        raise InvalidRequestError(f"{name} is too long: the limit is {longest:,} characters.")
    return encodable(value)
