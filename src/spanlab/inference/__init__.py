"""Running models: the predictor, the two-stage pipeline, evaluation and quantization."""
