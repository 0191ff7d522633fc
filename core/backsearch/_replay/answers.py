"""A pinned tool's answer as JSON, and back. Reading never imports or runs anything that the file names."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from backsearch._errors import ConfigurationError

# A value that JSON has no form for is stored as {"$type": ..., "value": ...}.
_TYPE = "$type"


@dataclass(frozen=True)
class AnswerFormat:
    """Writes and reads the answers of one tool.

    Args:
        tool: The tool's name.
        models: The framework's document classes. No other class is stored.
        errors: The exception classes that the model is told about.
    """

    tool: str
    models: Sequence[type[BaseModel]]
    errors: Sequence[type[Exception]]

    def write(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if isinstance(value, list):
            return [self.write(each) for each in value]
        if isinstance(value, Mapping) and _TYPE not in value and all(type(key) is str for key in value):
            return {key: self.write(each) for key, each in value.items()}
        if type(value).__name__ in ("NAType", "NaTType"):
            return None
        if type(value).__module__ == "numpy" and value.dtype.kind in "biufU":
            return value.tolist()
        kind, content = self._tagged(value)
        return {_TYPE: kind, "value": content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, Mapping):
            return "dict", [[self.write(key), self.write(each)] for key, each in value.items()]
        if type(value) is tuple:
            return "tuple", self.write(list(value))
        if isinstance(value, datetime):
            return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)]
        if isinstance(value, date | Decimal):
            return "date" if isinstance(value, date) else "decimal", str(value)
        if type(value) in self.models:
            nested = {name: self.write(each) for name, each in value if type(each) in self.models}
            return "model", [type(value).__name__, self.write(value.model_dump(mode="json")) | nested]
        if is_pandas(value):
            return self._tagged_frame(value)
        raise ConfigurationError(
            f"cache= cannot store the {type(value).__name__} that the tool {self.tool!r} returned. It takes "
            "JSON values, dates, decimals, pandas data frames, and the framework's documents."
        )

    def _tagged_frame(self, frame: Any) -> tuple[str, Any]:
        def column(values: Any) -> list[Any]:
            return [self.write(values.name), str(values.dtype), self.write(values.tolist())]

        def levels(index: Any) -> list[Any]:
            return [column(index.get_level_values(level)) for level in range(index.nlevels)]

        if frame.ndim == 1:
            return "series", [levels(frame.index), column(frame)]
        return "frame", [
            levels(frame.index),
            levels(frame.columns),
            [column(each) for _, each in frame.items()],
        ]

    def read(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.read(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        if _TYPE not in stored:
            return {key: self.read(each) for key, each in stored.items()}
        match stored[_TYPE], self.read(stored["value"]):
            case "dict", pairs:
                return dict(pairs)
            case "tuple", items:
                return tuple(items)
            case "datetime", [text, zone]:
                moment = datetime.fromisoformat(text)
                return moment.astimezone(ZoneInfo(zone)) if zone else moment
            case "date", text:
                return date.fromisoformat(text)
            case "decimal", text:
                return Decimal(text)
            case "model", [name, fields] if model := _named(self.models, name):
                return model.model_validate(fields)
            case "series" | "frame", parts:
                return _read_frame(*parts)
        raise ConfigurationError(
            f"The cache holds an answer of the tool {self.tool!r} that cannot be read here. Replay it with "
            "the framework and the version of backsearch that recorded it."
        )

    def write_error(self, error: Exception) -> list[str]:
        return [next(kind for kind in self.errors if isinstance(error, kind)).__name__, str(error)]

    def read_error(self, name: str, message: str) -> Exception:
        """An exception of the listed class with the same text. Its constructor is skipped, being unknown."""
        listed = _named(self.errors, name)
        if listed is None:
            return ConfigurationError(
                f"The tool {self.tool!r} raised {name} when this call was recorded. "
                "List it in recoverable= again."
            )
        kind: Any = type(name, (listed,), {"__str__": lambda _: message})
        error: Exception = kind.__new__(kind)
        error.args = (message,)
        return error


def _named(classes: Sequence[Any], name: str) -> Any:
    return next((each for each in classes if each.__name__ == name), None)


def _read_frame(index_levels: list[Any], *parts: Any) -> Any:
    import pandas as pd  # type: ignore[import-untyped]

    def index(levels: list[Any]) -> Any:
        read = [
            pd.Index(values, dtype=dtype, name=name, tupleize_cols=False) for name, dtype, values in levels
        ]
        return read[0] if len(read) == 1 else pd.MultiIndex.from_arrays(read)

    def series(column: list[Any]) -> Any:
        name, dtype, values = column
        return pd.Series(values, dtype=dtype, name=name)

    if len(parts) == 1:
        return series(parts[0]).set_axis(index(index_levels))
    column_levels, columns = parts
    frame = pd.DataFrame(dict(enumerate(map(series, columns))), index=range(len(index_levels[0][2])))
    return frame.set_axis(index(index_levels)).set_axis(index(column_levels), axis="columns")


def is_pandas(value: object) -> bool:
    # pandas is optional, and it has been imported if the value is one of its own.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
