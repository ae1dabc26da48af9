# A custom model that yields metrics after each epoch
_target_: passive_aggressive.PassiveAggressive
C: 1.0
iters: 10
random_state: ${seed}
