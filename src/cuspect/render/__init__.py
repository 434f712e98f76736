"""Turns results into text, Markdown, HTML and SARIF."""
