# Numbers as they are
_target_: models.Preprocessor
method: none
