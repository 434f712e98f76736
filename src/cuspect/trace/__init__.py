"""Records, digests and compares compile-time traces."""
