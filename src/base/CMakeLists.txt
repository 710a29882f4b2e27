trireme_layer(base
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE OpenMP::OpenMP_CXX PkgConfig::hwloc PkgConfig::xxhash spdlog::spdlog)
