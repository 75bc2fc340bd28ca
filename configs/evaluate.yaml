# evaluate checkpoint=runs/a
# Keys and their defaults are in src/spanlab/config/schema.py.
defaults:
  - evaluate_schema
  - launch
  - data: null
  - cluster: null
  - _self_

hydra:
  help:
    header: Scores a checkpoint or a predictions file. Add -m to sweep, as in thresholds.no_answer=-1,0,1.
