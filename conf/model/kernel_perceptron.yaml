# Kernel perceptron: polynomial, linear or RBF
_target_: models.KernelPerceptron
p: 3
kernel: poly
gamma: scale
iters: 15
shuffle: ${oc.select:dataset._about_.shuffle,true}
random_state: ${seed}
_about_:
  tasks: [classification]
  only_with: {p: {kernel: [poly]}, gamma: {kernel: [rbf]}}
