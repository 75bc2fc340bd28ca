# @package _global_
# train experiment=hotpot_reader
defaults:
  - override /model: reader
  - override /data: hotpot
  - _self_

data:
  dev_limit: 450

model:
  encoder: deepset/roberta-base-squad2
  frozen_layers: 4
  distractors: predicted

trainer:
  epochs: 2
  batch_tokens: 2048
  validations: 1
