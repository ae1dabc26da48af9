# Standardize, but leave 0/1 features as they are
_target_: models.Preprocessor
method: scale
