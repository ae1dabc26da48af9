# A Kaggle download in data_dir; the keys are those of table
defaults:
  - table
  - _self_
_target_: data.competition.competition
