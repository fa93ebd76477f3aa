"""Post-hoc corrections of a model's predictions."""
