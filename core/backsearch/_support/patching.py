"""Replacing an attribute of any object, even of a class that is written in C."""

import gc
from typing import Any


def set_attribute(owner: Any, name: str, value: object) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:
        import ctypes

        # A built-in class refuses `setattr`, so this changes the dictionary behind its read-only view.
        [attributes] = gc.get_referents(vars(owner))
        attributes[name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
