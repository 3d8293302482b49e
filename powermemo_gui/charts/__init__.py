"""Plots as plain boxes, lines and text. The window paints them, and exports write them as SVG."""
