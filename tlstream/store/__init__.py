"""Versioned snapshots, as immutable Arrow files."""
