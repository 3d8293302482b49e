"""Call trees weighted by energy, and the difference between two of them."""
