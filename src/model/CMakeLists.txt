trireme_layer(model
  SOURCES
    activations.cpp block.cpp config.cpp head.cpp linear.cpp llama.cpp parameters.cpp rope.cpp stage.cpp
    weight_source.cpp
  USES base device comm store)
