"""Statistical primitives on NumPy arrays: means, tests, multiplicity, binning and sampling."""
