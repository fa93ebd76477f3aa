"""Highest-density regions, and the scan that shrinks them."""
