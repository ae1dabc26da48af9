# Crammer-Singer linear SVM for many classes
defaults:
  - override /optimizer@_global_.optimizer: dual_cd
_target_: models.MulticlassSVM
C: 1.0
class_weight: null  # or balanced, or a weight for each label
fit_intercept: ${oc.select:dataset._about_.fit_intercept,true}  # false for built-in and course data
_about_:
  tasks: [classification]
  problems: [crammer_singer]
