# @package _global_
# train model=facts data=hotpot
defaults:
  - /schema@model: facts

trainer:
  batch_tokens: 12288  # about ten questions
  usual_epochs: 2
  least_steps: 500
  lr: 3e-3
