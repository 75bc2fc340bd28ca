# @package _global_
# train experiment=paper_bidaf_chars
defaults:
  - /paper_recipe
  - override /model: bidaf
  - override /data: squad2_paper
  - _self_
