trireme_layer(base
  SOURCES dtype.cpp error.cpp files.cpp hash.cpp json.cpp log.cpp machine.cpp random.cpp tensor.cpp threads.cpp wording.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE OpenMP::OpenMP_CXX PkgConfig::hwloc PkgConfig::xxhash spdlog::spdlog)
