"""Questions that anyone can put to a store, without Ray."""
