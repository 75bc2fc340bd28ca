# @package _global_
# train experiment=gpu_bidaf
defaults:
  - override /model: bidaf
  - override /data: squad2_paper
  - _self_

trainer:
  epochs: 1
  batch_tokens: 32768
  lr: 6e-3
  warmup: 0.05
  validations: 1
