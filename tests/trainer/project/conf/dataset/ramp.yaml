_target_: scripted.ramp
size: 100
shift: 0
