trireme_test(store
  SOURCES safetensors_test.cpp weight_files_test.cpp
          mock_server.cpp hub_fixture.cpp
          hub_cache_test.cpp hub_download_test.cpp hub_requests_test.cpp hub_settings_test.cpp model_source_test.cpp
  LIBRARIES OpenSSL::Crypto Threads::Threads)
