"""Units, errors, clocks, records, device protocols and tables: what every other package shares."""

VERSION = "0.1.0"
