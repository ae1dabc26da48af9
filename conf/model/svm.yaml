# Kernel SVM: linear, polynomial or RBF
defaults:
  - override /optimizer@_global_.optimizer: smo
_target_: models.SVM
C: 1.0
kernel: linear
p: 3
gamma: scale
class_weight: null  # or balanced, or a weight for each label
_about_:
  tasks: [classification]
  problems: [binary_svm_dual]
  only_with: {p: {kernel: [poly]}, gamma: {kernel: [rbf]}}
