"""Runs a build and keeps a time trace of each nvcc compile."""
