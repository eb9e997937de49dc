"""Learning a target domain with help from source domains."""
