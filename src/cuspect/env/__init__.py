"""Probes a CUDA environment into a snapshot, and diagnoses the snapshot."""
