"""The record of a server's calls, from which a host can tell whether its run may be trusted."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from backsearch import Run
from backsearch._dates import format_instant


class CallLog:
    """Appends one line of JSON for each call, before the call is answered."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._append(b"")  # so that a file that cannot be written stops the server from starting

    def record(
        self,
        label: object,
        tool: str,
        arguments: Mapping[str, Any],
        run: Run | None,
        failure: BaseException | None,
    ) -> None:
        """`label` is the host's name for its run. There is no `run` if the date could not be read."""
        entry = {
            "time": format_instant(datetime.now(UTC)),
            "run": label,
            "tool": tool,
            "arguments": arguments,
            "as_of": str(run.as_of) if run else None,
            "evidence": [each.model_dump(mode="json") for each in run.evidence] if run else [],
            "cost": str(run.usage.cost if run else 0),
            "warnings": [str(warning) for warning in run.warnings] if run else [],
            "fatal_error": None
            if failure is None
            else {"type": type(failure).__name__, "message": str(failure)},
        }
        self._append(json.dumps(entry).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        # Opened each time, so that the file can be moved away or shared by several servers.
        with self._path.open("ab") as file:
            file.write(line)
