"""Who is making a call: the libraries on the stack, and the line of the user's code to show in an error."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType

# Packages that only pass a call on, so the real caller is further up the stack.
_INTERMEDIARIES = sys.stdlib_module_names | frozenset(
    """backsearch langchain_backsearch llama_index_backsearch aiohttp anyio boto3 botocore curl_cffi git grpc
    httpcore httpcore2 httpx httpx2 httpx_sse niquests pandas pydantic pytest_socket requests respx tenacity
    tornado urllib3 urllib3_future vcr wrapt langchain langchain_core langgraph llama_index_instrumentation
    uvloop websockets workflows""".split()  # noqa: SIM905
)
# Tracers' decorators and patches, which would otherwise make a traced request pass for the tracer's own.
_WRAPPER_MODULES = (
    *("langsmith.run_helpers", "opentelemetry.instrumentation", "weave.trace.op"),
    *("ddtrace.contrib", "sentry_sdk.integrations"),
)

thread_started_at: ContextVar[str | None] = ContextVar("backsearch_thread_started_at", default=None)
"""The line that started this thread or job, whose own stack may have none of the user's code."""


def _frames() -> Iterator[tuple[str, FrameType]]:
    """Yield the module and frame of each caller, innermost first, but not the wrappers of libraries."""
    frame: FrameType | None = sys._getframe(2)  # noqa: SLF001
    while frame is not None:
        module, code = frame.f_globals.get("__name__") or "", frame.f_code
        is_decorator = "wrap" in code.co_name and is_installed(code.co_filename)
        if not (is_decorator or module.startswith(_WRAPPER_MODULES)):
            yield module, frame
        frame = frame.f_back


def _is_intermediary(module: str) -> bool:
    return module.partition(".")[0] in _INTERMEDIARIES or module.startswith("llama_index.core")


def is_installed(path: str) -> bool:
    """Return whether a file belongs to an installed package, and so not to the user's project."""
    return "site-packages" in path or "dist-packages" in path


def calling_modules() -> tuple[str, ...]:
    """Return the modules on the stack, innermost first, up to the first that is not an intermediary."""
    modules: dict[str, None] = {}
    for module, _ in _frames():
        modules[module] = None
        if not _is_intermediary(module):
            break
    return tuple(modules)


def calling_line() -> str | None:
    """Return the nearest line of the user's own code, or else the outermost line of an installed agent."""
    library_line = None
    for module, frame in _frames():
        if not _is_intermediary(module):
            line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            if not is_installed(line):
                return line
            library_line = line
    return thread_started_at.get() or library_line


def describe_caller() -> str:
    """Return the calling line for a message, or words for a call that has none."""
    return calling_line() or "a library's own task"


def calling_library() -> str | None:
    """Return the installed package that is making this call, or `None` if the user's own code is."""
    for module, frame in _frames():
        if not _is_intermediary(module):
            return module.partition(".")[0] if is_installed(frame.f_code.co_filename) else None
    return None
