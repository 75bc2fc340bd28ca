# @package _global_
# train experiment=paper_bidaf
defaults:
  - /paper_recipe
  - override /model: bidaf
  - override /data: squad2_paper
  - _self_

model:
  chars: none
