"""One thin module for each command, imported on demand."""
