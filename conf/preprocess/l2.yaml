# Each sample to unit length
_target_: models.Preprocessor
method: l2
