# @package _global_
# train experiment=paper_qanet_4x2
defaults:
  - /paper_recipe
  - override /model: qanet
  - override /data: squad2_paper
  - _self_

model:
  blocks: 4
  heads: 2
