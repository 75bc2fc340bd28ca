"""The settings of a run, and their composition from `configs/`."""
