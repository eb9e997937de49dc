"""Shards and the learner, on Ray or on threads."""
