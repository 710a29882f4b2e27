trireme_layer(store
  SOURCES safetensors.cpp safetensors_writer.cpp weight_files.cpp weight_files_writer.cpp weight_layout.cpp
          http.cpp url.cpp
  USES base
  PRIVATE CURL::libcurl)
