"""Plots that pyqtgraph draws."""
