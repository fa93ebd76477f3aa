"""Result presentation: the Section type, its text and HTML renderers, and chart styling."""
