"""Kernel evaluation in fused tiles, and low-rank feature maps."""
