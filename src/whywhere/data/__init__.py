"""What each column is for, which columns and rows are usable, and the split."""
