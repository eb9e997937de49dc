"""Labels meet their rows, whichever arrives first."""
