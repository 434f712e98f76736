"""Judges what changed between two builds."""
