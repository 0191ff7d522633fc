"""Everyone else's HTTP requests inside a block: the hooks that see them, and the rules that they follow."""

from backsearch._gateway.hooks import install, install_hooks

__all__ = ["install", "install_hooks"]
