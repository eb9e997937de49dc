"""Learners whose inputs are matrices."""
