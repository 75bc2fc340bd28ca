"""A run's output directory: its lock, files and format. Nothing here imports torch."""
