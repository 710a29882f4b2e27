trireme_layer(store
  SOURCES safetensors.cpp safetensors_writer.cpp weight_files.cpp weight_files_writer.cpp weight_layout.cpp
          http.cpp url.cpp
          hub/blob.cpp hub/cache.cpp hub/client.cpp hub/download.cpp hub/name.cpp hub/refusal.cpp hub/settings.cpp
          hub/snapshot.cpp model_source.cpp
  USES base
  PRIVATE CURL::libcurl OpenSSL::Crypto)
