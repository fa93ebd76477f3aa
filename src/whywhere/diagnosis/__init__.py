"""Causes of weak slices and blind spots, and trials of their remedies."""
