"""Inspect CUDA environments, binaries, target lists and build times, and name the suspect."""

__version__ = "0.1.0"
