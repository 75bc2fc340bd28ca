# @package _global_
# train experiment=fast_qanet
defaults:
  - override /model: qanet
  - override /data: squad2_paper
  - _self_

model:
  dropout: 0.02

trainer:
  epochs: 2
  validations: 1
