"""Power supply drivers."""
