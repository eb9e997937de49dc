"""The one Bayesian correction, which is all that labels do to the source's experts."""
