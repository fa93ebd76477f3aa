"""Per-row feature attribution: the change in a prediction when one feature is replaced by neutral values."""
