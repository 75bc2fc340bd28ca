"""Model specs: the only package that joins a network to its featurizer, task and recipe."""
