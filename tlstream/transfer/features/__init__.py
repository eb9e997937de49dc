"""What experts compute from rows: bins, views, kernels, neighbours and trees."""
