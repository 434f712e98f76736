"""Probes gather facts. Each may fail or hang without stopping the others."""
