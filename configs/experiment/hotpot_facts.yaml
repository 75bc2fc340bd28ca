# @package _global_
# train experiment=hotpot_facts
defaults:
  - override /model: fact_encoder
  - override /data: hotpot
  - _self_

data:
  dev_limit: 450

model:
  frozen_layers: 1

thresholds:
  min_paragraphs: 2
  cite_answer: true

trainer:
  epochs: 2
  validations: 1
