# A data set function of your own, with synthetic samples
_target_: moons.moons
sample_count: 400
noise: 0.2
