trireme_layer(model USES base device comm store)
