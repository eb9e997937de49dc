"""Offering rows to the people who label them, and taking their answers."""

from tlstream.query.labelling.asking import NothingToLabel
from tlstream.query.labelling.desk import Desk
from tlstream.query.labelling.posting import UnknownClass, UnknownId

__all__ = ["Desk", "NothingToLabel", "UnknownClass", "UnknownId"]
