"""Naming the extra that a failed import belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from backsearch._errors import MissingExtraError


@contextmanager
def requires_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of optional dependencies."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra, since {error.name} is not installed. "
            f'In the backsearch checkout, run: pip install ".[{extra}]"'
        ) from error
