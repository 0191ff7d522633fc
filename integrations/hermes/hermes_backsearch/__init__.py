"""A Hermes Agent plugin with the `backsearch` and `backfetch` tools. Hermes finds it by entry point."""

from hermes_backsearch._plugin import register

__all__ = ["register"]
