"""Plumbing that any layer may use: options, domain lists, text, SQLite files and row files."""
