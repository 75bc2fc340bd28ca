# @package _global_
# train experiment=gpu_qanet
defaults:
  - override /model: qanet
  - override /data: squad2_paper
  - _self_

model:
  dropout: 0.02

trainer:
  epochs: 2
  batch_tokens: 32768
  lr: 8e-3
  warmup: 0.05
  validations: 1
