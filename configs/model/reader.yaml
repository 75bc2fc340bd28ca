# @package _global_
# train model=reader model.encoder=google-bert/bert-base-uncased data=squad2
defaults:
  - /schema@model: reader

trainer:
  usual_epochs: 2
  least_steps: 60
  batch_tokens: 2560
  micro_tokens: 8192
  optimizer: adamw
  lr: 4e-5
  weight_decay: 0.01
  warmup: 0.1
  decay: 0.9
  clip: 1
  validations: 2
