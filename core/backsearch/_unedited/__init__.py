"""Running an agent that we cannot edit at a past date: the block options `clock=` and `pins=`."""

from backsearch._block.block import Block
from backsearch._unedited.overlap import note_block


def prepare_block(block: Block) -> None:
    """Put the options of a new block into effect. Their modules load only if a block uses them."""
    outer = block.outer[0].settings if block.outer else None
    if block.settings.clock and not (outer and outer.clock):
        from backsearch._unedited.clock import install_clock

        install_clock()
    if block.settings.pins:
        from backsearch._unedited.pins import fail_if_names_were_ignored, install_pins

        if not (outer and outer.pins == block.settings.pins):
            install_pins(block.settings.pins)
        block.on_end.append(lambda: fail_if_names_were_ignored(block))
    note_block(block)
