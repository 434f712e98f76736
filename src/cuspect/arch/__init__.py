"""Targets, GPUs, toolkits, drivers and the dialects that list them."""
