"""Recording and replaying the answers of models, pinned tools and sources, and counting what models use."""

from backsearch._replay.answers import AnswerFormat, is_pandas
from backsearch._replay.entry import ReplayEntry
from backsearch._replay.keys import ModelSettings, canonical_conversation, code_of, to_key
from backsearch._replay.store import ReplayStore, name_run
from backsearch._replay.usage import ModelCall

__all__ = [
    "AnswerFormat",
    "ModelCall",
    "ModelSettings",
    "ReplayEntry",
    "ReplayStore",
    "canonical_conversation",
    "code_of",
    "is_pandas",
    "name_run",
    "to_key",
]
