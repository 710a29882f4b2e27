trireme_layer(step USES base device comm data model optim parallel)
