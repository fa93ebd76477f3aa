"""The one search for rules, with its guarantee against false alarms."""
