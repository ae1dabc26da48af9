# For linear models: robust scaling, splines, one-hot categories, TF-IDF
_target_: models.TableEncoder
numbers: splines
categories: one_hot
text: tfidf
extrapolate: true
