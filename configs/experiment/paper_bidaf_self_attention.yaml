# @package _global_
# train experiment=paper_bidaf_self_attention
defaults:
  - /paper_recipe
  - override /model: bidaf
  - override /data: squad2_paper
  - _self_

model:
  self_attention: true
