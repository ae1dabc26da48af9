# Averaged perceptron
_target_: models.AveragedPerceptron
iters: 15
shuffle: ${oc.select:dataset._about_.shuffle,true}
random_state: ${seed}
_about_:
  tasks: [classification]
