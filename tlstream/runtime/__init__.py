"""A job on Ray: its settings, actors and commit loop."""
