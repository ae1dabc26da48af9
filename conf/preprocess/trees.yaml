# For tree models: native categories, missing values kept, calendar parts, text scores
_target_: models.TableEncoder
numbers: raw
categories: native
text: score
extrapolate: false
