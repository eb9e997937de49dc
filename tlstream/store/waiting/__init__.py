"""What labels need to meet their rows: waiting rows, the labels so far, offers and posts."""
