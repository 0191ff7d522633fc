"""Recording and replaying the answers of models and pinned tools, and counting what models use."""

from backsearch._replay.answers import AnswerFormat, is_pandas
from backsearch._replay.keys import without_connection_settings
from backsearch._replay.store import ReplayEntry, ReplayStore
from backsearch._replay.usage import ModelCall

__all__ = [
    "AnswerFormat",
    "ModelCall",
    "ReplayEntry",
    "ReplayStore",
    "is_pandas",
    "without_connection_settings",
]
