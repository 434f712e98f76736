"""Builds two revisions of a repository and compares their compile times."""
