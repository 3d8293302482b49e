"""Wi-Fi scenarios: the script language, paths through a floor plan, and channel models."""
