"""Kafka topics as inputs, and the way to fill one from a file."""
