"""Settle from a sample what each column holds, and whether it can be a feature."""
