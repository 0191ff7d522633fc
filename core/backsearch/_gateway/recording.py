"""Counting, recording and replaying each request to a model."""

from backsearch._gateway.protocols import ModelReply, ModelRequest


class Recording:
    """One request to a model that has passed the rules. Each method runs in the context of its caller.

    Args:
        request: The request.
        can_replay: Whether its HTTP library can be handed a stored reply.
    """

    def __init__(self, request: ModelRequest, *, can_replay: bool) -> None:
        self._request = request
        self._can_replay = can_replay

    def replay(self) -> ModelReply | None:
        """The stored reply, or `None` if the request is to be sent."""
        return None

    def finish(self, reply: ModelReply | None) -> None:
        """Called once for a request that was sent, after its reply was read. `None` means none came."""
