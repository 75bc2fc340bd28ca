# train model=qanet data=squad2
# Keys and their defaults are in src/spanlab/config/schema.py and src/spanlab/models/configs.py.
defaults:
  - train_schema
  - launch
  - model: qanet
  - data: null
  - experiment: null
  - cluster: null
  - _self_

hydra:
  help:
    header: Trains a reading-comprehension model. Add -m to sweep, as in model.heads=2,4,8.
