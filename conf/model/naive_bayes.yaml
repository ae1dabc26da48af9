# Naive Bayes on Boolean and continuous columns
_target_: models.NaiveBayes
alpha: 1.0
var_floor: 1.0e-9
shared_variance: false
boolean: auto
_about_:
  tasks: [classification]
