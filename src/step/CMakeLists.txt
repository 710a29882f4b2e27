trireme_layer(step SOURCES decoder.cpp passes.cpp sampler.cpp step.cpp USES base device comm data model optim parallel)
