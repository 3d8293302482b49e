"""The Scenario page: a floor plan, its script and its signal, kept synchronized."""
