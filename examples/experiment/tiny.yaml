# @package _global_
# train --config-dir examples plugins=examples/tiny_reader.py experiment=tiny
defaults:
  - override /model: tiny_reader

model:
  hidden: 32
  layers: 2

trainer:
  lr: 5e-3
