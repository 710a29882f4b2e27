trireme_layer(optim SOURCES adamw.cpp schedule.cpp USES base device model)
