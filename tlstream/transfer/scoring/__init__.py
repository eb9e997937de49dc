"""What held-out labels say of the model: its score, its intervals and the source's worth."""
