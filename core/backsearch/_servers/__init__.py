"""Offering a source to other programs."""
