"""One interface over every kind of model, and the XGBoost fit."""
