# @package _global_
# train experiment=paper_qanet_2x4
defaults:
  - /paper_recipe
  - override /model: qanet
  - override /data: squad2_paper
  - _self_

model:
  blocks: 2
  heads: 4
