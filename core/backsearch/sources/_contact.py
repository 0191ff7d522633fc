"""Telling a free service who is asking, so that its operators can write instead of blocking."""

from urllib.parse import quote

from backsearch._errors import ConfigurationError
from backsearch._support.options import CONTACT_VARIABLE, from_environment

_LONGEST_CONTACT = 200


def read_contact(given: str | None) -> str | None:
    """The argument, or else the environment variable."""
    contact = from_environment(CONTACT_VARIABLE) if given is None else given
    if contact is None:
        return None
    if not isinstance(contact, str) or not contact.strip().isprintable() or len(contact) > _LONGEST_CONTACT:
        raise ConfigurationError(
            f"contact (or {CONTACT_VARIABLE}) must be one line of up to {_LONGEST_CONTACT} characters, "
            "such as your email address."
        )
    return contact.strip() or None


def user_agent(contact: str | None) -> str:
    from importlib.metadata import version  # It is slow to import, and most programs never get here.

    if contact and contact.startswith("(") and contact.endswith(")"):
        contact = contact[1:-1]
    # A header holds only ASCII, and a parenthesis would end the comment early.
    comment = f" ({quote(contact, safe=' @:/;,+=?&#%<>[]')})" if contact else ""
    return f"backsearch/{version('backsearch')}{comment}"
