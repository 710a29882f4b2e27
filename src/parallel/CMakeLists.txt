trireme_layer(parallel
  SOURCES
    collect.cpp gradient_store.cpp layout.cpp pipeline_schedule.cpp placement.cpp training_state.cpp weight_store.cpp
  USES base device comm model optim)
