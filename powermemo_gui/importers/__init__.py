"""Other tools' power, activity and block files, turned into a run file."""
