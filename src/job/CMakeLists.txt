trireme_layer(job
  SOURCES codecs.cpp duration.cpp inputs.cpp job_file.cpp schema.cpp value.cpp
  USES base store text data model optim parallel
  PRIVATE PkgConfig::yaml_cpp)
