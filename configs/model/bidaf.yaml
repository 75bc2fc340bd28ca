# @package _global_
# train model=bidaf data=squad2
defaults:
  - /schema@model: bidaf

trainer:
  batch_tokens: 8192
  crop: 48
  lr: 4e-3
