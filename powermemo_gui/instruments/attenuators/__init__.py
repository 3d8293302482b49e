"""Attenuator drivers."""
