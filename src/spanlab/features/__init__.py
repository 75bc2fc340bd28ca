"""Converting `Example`s to tensors."""
