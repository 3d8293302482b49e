"""The timeline's lanes and its overview."""
