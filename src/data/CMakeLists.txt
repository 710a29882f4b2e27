trireme_layer(data USES base text PRIVATE simdjson::simdjson PkgConfig::hdf5 PkgConfig::zstd ZLIB::ZLIB ${CMAKE_DL_LIBS}
  EXCEPT "^files/parquet/module")

add_subdirectory(files/parquet)
