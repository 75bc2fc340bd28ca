# @package _global_
# train model=fact_encoder data=hotpot
defaults:
  - /schema@model: fact_encoder

trainer:
  usual_epochs: 2
  least_steps: 60
  batch_tokens: 2560
  micro_tokens: 8192
  optimizer: adamw
  lr: 6e-5
  weight_decay: 0.01
  warmup: 0.1
  decay: 0.9
  clip: 1
  validations: 2
