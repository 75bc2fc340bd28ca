# @package _global_
# What the paper's seven rows share: its recipe, its dev articles and its features.
model:
  chars: pool
  char_features: 200
  match_features: false
  unit_vectors: false
  dropout: 0.1
  max_answer: 15
  no_answer_weight: 1

trainer:
  epochs: 11  # 1.4 M examples
  batch_size: 64
  crop: null
  optimizer: adadelta
  lr: 0.5
  weight_decay: 0
  warmup: 0
  decay: 0
  clip: 5
  ema: 0.999
  validations: 28
  patience: null
