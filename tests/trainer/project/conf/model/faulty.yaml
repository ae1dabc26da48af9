defaults:
  - override /dataset@_global_.dataset: ramp
_target_: faulty.Faulty
level: 0.9
segfault_at: null
exit_at: null
hang_at: null
