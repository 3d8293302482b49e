"""Work on a bench outside a run: checks, previews, zeroing, calibration and manual control."""
