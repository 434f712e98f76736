"""Accounts for the bytes of device code: by file, target and kernel."""
