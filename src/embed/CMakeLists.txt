trireme_layer(embed USES base device comm data job step plan supervise generate)
