"""Paths, atomic writes, hashing, downloads and table formats."""
