"""Files as inputs: found, recognised, and read in blocks."""
