# Principal components
_target_: models.Preprocessor
method: pca
components: 50  # how many, or below 1 the share of the variance to keep
