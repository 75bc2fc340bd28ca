"""Statistics and reports from finished runs, without running a model."""
