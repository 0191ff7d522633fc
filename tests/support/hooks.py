import functools
import importlib
from contextlib import suppress

from backsearch import as_of
from backsearch._gateway import hooks


def missing_hooks(*required):
    """The targets that are not hooked, in every library of the table that is installed."""
    modules = {name: importlib.import_module(name) for name in required}
    for name in list(hooks.HOOKS):
        with suppress(ImportError):
            modules[name] = importlib.import_module(name)
    with as_of("2024-05-10"):
        return [
            f"{name}.{target}"
            for name, module in modules.items()
            for target in hooks.HOOKS[name]
            if not hooks.is_hooked(functools.reduce(getattr, target.split("."), module))
        ]
