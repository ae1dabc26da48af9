"""Type aliases that several layers share."""

# Metric values by name. In a history they include the key "step".
StepMetrics = dict[str, float]
