"""Moved to `tlstream.methods.inputs`; this file goes once `transfer` imports from there."""

from tlstream.methods.inputs import check_domains

__all__ = ["check_domains"]
