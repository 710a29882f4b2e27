trireme_layer(optim USES base device model)
