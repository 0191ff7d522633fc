"""The recipes of docs/market-data.md, which need a service, unlike the manual's other code."""

import ast
import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "market-data.md"


def recipe(word, address="", stand_in=""):
    """The block that has this word, as printed but for the service's address."""
    (block,) = [each for each in re.findall(r"```py\n(.*?)```", GUIDE.read_text(), re.DOTALL) if word in each]
    assert address in block
    return compile(block.replace(address, stand_in), GUIDE.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
