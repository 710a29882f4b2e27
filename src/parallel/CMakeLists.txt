trireme_layer(parallel USES base device comm model optim)
