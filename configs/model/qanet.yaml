# @package _global_
# train model=qanet data=squad2
defaults:
  - /schema@model: qanet

trainer:
  batch_tokens: 8192
  crop: 48
  lr: 4e-3
