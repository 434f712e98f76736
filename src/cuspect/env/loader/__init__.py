"""A model of what the dynamic loader maps when Python imports a CUDA framework."""
