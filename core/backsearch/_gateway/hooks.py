"""Everything that the core patches. The first block installs the hooks, which do nothing outside blocks."""

import functools
import gc
import importlib
import inspect
import sys
import threading
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from backsearch._block.block import Block, current_block
from backsearch._block.calls import is_own_request
from backsearch._block.failing import record_warning, warn_without_raising
from backsearch._errors import BackSearchWarning
from backsearch._gateway import connections, files, libraries, programs, workers
from backsearch._support.patching import set_attribute

Hook = Callable[..., Any]
"""Runs in place of a method inside a block. It is given the method, and then the method's arguments."""


# Mocking and tracing libraries patch a client's transport or its `request`, so we hook other methods
# wherever we can. Between them, these see each request before its connection is made.
_HTTP_HOOKS: dict[str, dict[str, Hook]] = {
    "http.client": {
        "HTTPConnection.request": libraries.http_client_request,
        "HTTPConnection.putrequest": libraries.http_client_putrequest,
        "HTTPConnection.getresponse": libraries.http_client_getresponse,
    },
    **{
        f"{package}.{module}": {target: hook}
        for package in ("urllib3", "urllib3_future")
        for module, target, hook in (
            ("connectionpool", "HTTPConnectionPool._make_request", libraries.urllib3_request),
            ("_async.connectionpool", "AsyncHTTPConnectionPool._make_request", libraries.urllib3_arequest),
        )
    },
    **{
        module: {
            "Client._send_single_request": libraries.httpx_send,
            "AsyncClient._send_single_request": libraries.httpx_asend,
            "HTTPTransport.handle_request": libraries.httpx_send,
            "AsyncHTTPTransport.handle_async_request": libraries.httpx_asend,
        }
        for module in ("httpx", "httpx2")
    },
    "urllib3": {"HTTPSConnectionPool._prepare_proxy": libraries.urllib3_prepare_proxy},
    "aiohttp": {
        "BaseConnector.connect": libraries.aiohttp_connect,
        "ClientResponse.start": libraries.aiohttp_start,
    },
    "curl_cffi.requests": {
        "Session.request": libraries.curl_request,
        "AsyncSession.request": libraries.curl_arequest,
    },
}
HOOKS: dict[str, dict[str, Hook]] = {}
"""For each module, the hook for each of its functions and methods."""
for _table in (_HTTP_HOOKS, connections.HOOKS, programs.HOOKS, files.HOOKS, workers.HOOKS):
    for _module, _targets in _table.items():
        HOOKS.setdefault(_module, {}).update(_targets)

# Importing an adapter installs its hooks, which see the framework's tools.
ADAPTERS = {"langchain_core": "langchain_backsearch", "llama_index.core": "llama_index_backsearch"}

_unloadable: dict[str, str] = {}
_newly_hooked: dict[Hook, Hook] = {}
"""The built-in functions that have been hooked since the last block began, each with its stand-in."""
_lock = threading.Lock()


def install_hooks(block: Block) -> None:
    """Hook modules that are imported now or later. This runs for each block, as a mock can undo a hook."""
    if block.outer:
        return
    _watch_imports()
    for name in list(HOOKS):
        if (module := sys.modules.get(name)) is not None:
            _hook_module(name, module)
    if _newly_hooked:
        _hook_copies()
    for problem in _unloadable.values():
        warn_without_raising(BackSearchWarning(problem))


def add_hooks(hooks: dict[str, dict[str, Hook]]) -> None:
    """Add to the table of hooks, for an option that only some blocks have. Adding one twice does nothing."""
    import wrapt

    for name, targets in hooks.items():
        if not targets.items() <= HOOKS.setdefault(name, {}).items():
            HOOKS[name].update(targets)
            wrapt.register_post_import_hook(functools.partial(_hook_module, name), name)


@functools.cache
def _watch_imports() -> None:
    import wrapt

    for name in list(HOOKS):
        wrapt.register_post_import_hook(functools.partial(_hook_module, name), name)
    for name in ADAPTERS:
        wrapt.register_post_import_hook(_load_adapter, name)


def _hook_module(name: str, module: Any) -> None:
    for target, hook in list(HOOKS[name].items()):
        class_name, _, method = target.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        # While a cassette is in use, vcrpy's stand-in has taken the name of the real class.
        owner = getattr(owner, "_baseclass", owner) if class_name else owner
        function = getattr(owner, method, None)
        if not (is_hooked(function) or _is_mock(owner) or _is_mock(function)):
            install(owner, method, hook)


def _is_mock(value: object) -> bool:
    """Return whether a test has put a mock here. It opens nothing, so it is left as it is."""
    mock = sys.modules.get("unittest.mock")
    # With `autospec`, a plain function holds the mock.
    value = getattr(value, "mock", None) if inspect.isfunction(value) else value
    return mock is not None and isinstance(value, mock.NonCallableMock)


def _hook_copies() -> None:
    """Hook the copies that `from os import replace` or `staticmethod(open)` made before the first block."""
    with _lock:
        for holder in gc.get_referrers(*_newly_hooked):
            if type(holder) is staticmethod:
                holder.__init__(_newly_hooked.get(holder.__func__, holder.__func__))  # type: ignore[misc]
            elif type(holder) is dict and "__builtins__" in holder:  # a module's globals
                for name, value in list(holder.items()):
                    if type(value) is BuiltinFunctionType and value in _newly_hooked:
                        holder[name] = _newly_hooked[value]
        _newly_hooked.clear()


def is_hooked(function: object) -> bool:
    # The flag is the function itself, since `functools.wraps` would copy `True` to someone else's wrapper.
    return function is not None and getattr(function, "_backsearch_hooked", None) is function


def install(owner: Any, name: str, hook: Hook, *, outside_blocks: bool = False) -> None:
    """Have a method or a module's function call a hook inside a block.

    The hook goes beneath other libraries' wrappers, which they may remove later.
    """
    import wrapt

    with _lock:
        # There is no such method while the owner's module is still being imported.
        holder, attribute, method = owner, name, inspect.getattr_static(owner, name, None)
        while isinstance(method, wrapt.FunctionWrapper):
            holder, attribute, method = method, "__wrapped__", method.__wrapped__
        if owner is not None and method is not None and not is_hooked(method):
            hooked: Any = _hooked(method, hook, outside_blocks)
            if inspect.ismodule(owner) and inspect.isbuiltin(method):
                hooked = _newly_hooked[method] = _HookedBuiltin(hooked, owner.__name__, name)
            hooked._backsearch_hooked = hooked  # noqa: SLF001
            set_attribute(holder, attribute, hooked)


def _hooked(method: Hook, hook: Hook, outside_blocks: bool) -> Hook:
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if (current_block() is None and not outside_blocks) or is_own_request.get():
            return method(*args, **kwargs)
        return hook(method, *args, **kwargs)

    async def ahooked(*args: Any, **kwargs: Any) -> Any:
        return await hooked(*args, **kwargs)

    return functools.wraps(method)(ahooked if inspect.iscoroutinefunction(hook) else hooked)


class _HookedBuiltin(staticmethod):  # type: ignore[type-arg]
    """Stands in for a function such as `open`, which pickles by name and never becomes a bound method."""

    def __init__(self, hooked: Any, module: str, name: str) -> None:
        super().__init__(hooked)
        self.__module__, self._name, self._builtin = module, name, hooked.__wrapped__

    def __reduce__(self) -> str:
        return self._name

    # Programs ask questions such as `os.open in os.supports_dir_fd`.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self._builtin

    def __hash__(self) -> int:
        return hash(self._builtin)


def _load_adapter(framework: Any) -> None:
    name = framework.__name__
    try:
        importlib.import_module(ADAPTERS[name])
    except Exception as error:
        _unloadable[name] = (
            f"A block cannot see the tools and retrievers of this version of {name}, since its adapter did "
            f"not load: {error.__cause__ or error!r}. HTTP requests and model calls are still sealed, but a "
            "tool that reads files or a database is not. Upgrade the framework."
        )
        # To raise here, as a warning may, would break the framework's import.
        record_warning(BackSearchWarning(_unloadable[name]))
