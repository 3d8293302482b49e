"""Fetching and decoding the daemon's log. docs/target-protocol.md describes it."""
