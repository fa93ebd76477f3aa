"""Compiled kernels that compute the drivers of a tree ensemble in one pass over the rows."""
