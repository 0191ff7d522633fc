"""Plumbing that any layer may use: options, domain lists, extras and SQLite files."""
