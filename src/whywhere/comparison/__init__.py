"""Comparison of a challenger model with the champion."""
