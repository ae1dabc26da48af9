# For networks and kernels: robust scaling, one-hot categories, text scores
_target_: models.TableEncoder
numbers: robust
categories: one_hot
text: score
extrapolate: false
projection: none  # or whiten, relevance
shrinkage: 0.1
_about_:
  only_with: {shrinkage: {projection: [whiten]}}
