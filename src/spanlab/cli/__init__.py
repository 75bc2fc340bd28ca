"""The commands. Each parses its arguments, calls `spanlab.api` and prints."""
