trireme_layer(plan
  SOURCES advice.cpp cluster.cpp footprint.cpp rehearsal.cpp resolve.cpp search.cpp workload.cpp
  USES base device comm data job step)
