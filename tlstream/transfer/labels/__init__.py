"""The target's labels: their log, and the checks for copies, placeholders and unfair samples."""
