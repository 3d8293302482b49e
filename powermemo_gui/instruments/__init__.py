"""Meters, attenuators and supplies: one file a driver. Each loads its library when it is first used."""
