trireme_layer(train
  SOURCES engine.cpp evaluate.cpp export.cpp generate.cpp loop.cpp ranks.cpp run_folder.cpp supervisor.cpp train.cpp
  USES base device comm store text data model job step plan)
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS TRIREME_VERSION="${PROJECT_VERSION}")
