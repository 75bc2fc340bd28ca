# @package _global_
# train experiment=paper_qanet_1x8
defaults:
  - /paper_recipe
  - override /model: qanet
  - override /data: squad2_paper
  - _self_

model:
  blocks: 1
  heads: 8
