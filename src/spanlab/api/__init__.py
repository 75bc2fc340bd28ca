"""The Python interface. The commands call the same functions, so both give the same weights and files."""
