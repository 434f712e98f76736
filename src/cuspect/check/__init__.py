"""Judges an inventory of device code against GPUs, drivers and requested targets."""
