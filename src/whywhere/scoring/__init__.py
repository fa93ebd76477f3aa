"""Tasks, measures and links; rows with their outcomes and predictions; and the evaluation of those predictions."""
