"""Null hypotheses against which the search tests a slice."""
