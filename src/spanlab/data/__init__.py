"""Reading files and rows as `Example`s, and selecting splits."""
