# Online perceptron
_target_: models.Perceptron
iters: 15
shuffle: ${oc.select:dataset._about_.shuffle,true}
random_state: ${seed}
_about_:
  tasks: [classification]
