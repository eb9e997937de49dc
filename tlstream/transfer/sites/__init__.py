"""Many target sites: what is known of each, and its own small correction."""
