"""The rails' signals: energy between any cuts, peaks, clipping and noise."""
