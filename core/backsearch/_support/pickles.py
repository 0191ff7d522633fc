"""Keeping released pickles loadable, since a pickle names the module of each class."""

import sys


def keep_importable(old_name: str, moved_class: type) -> None:
    """Let the module name that a released pickle holds stand for the module that has the class now."""
    sys.modules[old_name] = sys.modules[moved_class.__module__]
