trireme_layer(base
  SOURCES dtype.cpp error.cpp files.cpp json.cpp log.cpp random.cpp tensor.cpp wording.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE spdlog::spdlog)
