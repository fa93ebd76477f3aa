"""Monitoring of a saved run's model on new rows: data quality, drift, estimated performance and degradation tests."""
