"""The searches for weak slices and blind spots, their post-filters, conformal intervals and manual review."""
