"""Views of the results, the notebook runner and the page."""
