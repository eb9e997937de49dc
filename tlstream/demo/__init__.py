"""The Wine Quality demo."""
