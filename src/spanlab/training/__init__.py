"""The trainer, its optimizers and its resume state."""
