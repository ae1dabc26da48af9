defaults:
  - override /dataset@_global_.dataset: ramp
_target_: scripted.Scripted
level: 0.9
curve: [1]
luck: 0
random_state: ${seed}
fail_at: null
hold_at: null
