"""Estimation of a board model and a meter response from the run itself."""
