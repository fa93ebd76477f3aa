"""Run folders: writing and opening them, and using them on new rows."""
