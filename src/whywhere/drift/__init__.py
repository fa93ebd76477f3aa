"""Detection of covariate shift between two tables."""
