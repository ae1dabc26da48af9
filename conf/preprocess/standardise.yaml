# The same as standardize
_target_: models.Preprocessor
method: standardize
