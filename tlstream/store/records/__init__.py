"""The records that a snapshot is made of, declared apart from the classes that use them."""

from tlstream.store.records import bases, experts, facts, model, papers, svm, tables

GROUPS = (tables, svm, papers, facts, model, experts, bases)
"""Importing a module is what makes its records known."""
