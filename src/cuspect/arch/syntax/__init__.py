"""How each build system reads and writes a target list. `cuspect.arch.dialects` is the way in."""
