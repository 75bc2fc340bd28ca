# @package _global_
# train experiment=fast_bidaf
defaults:
  - override /model: bidaf
  - override /data: squad2_paper
  - _self_

trainer:
  epochs: 1
  validations: 1
