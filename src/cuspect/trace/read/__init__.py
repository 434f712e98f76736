"""Turns trace files and digests into batches of events."""
