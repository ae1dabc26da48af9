# Each feature to mean 0 and variance 1
_target_: models.Preprocessor
method: standardize
