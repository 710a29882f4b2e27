trireme_layer(plan USES base device comm data job step)
