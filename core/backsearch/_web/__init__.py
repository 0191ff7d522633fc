"""`web=`: answering an agent's own live search from the dated source, in the shape that it expects."""

from backsearch._block.block import Block


def prepare_web(block: Block) -> None:
    """Start to answer the search services, if this block has `web=`."""
    if not block.settings.web:
        return
    # Imported here, so that a program without `web=` does not pay for it.
    from backsearch._gateway.hooks import add_hooks
    from backsearch._gateway.stand_ins import stand_in_finders
    from backsearch._web.ddgs import HOOKS
    from backsearch._web.services import find_service

    stand_in_finders[:] = [find_service]
    add_hooks(HOOKS)
