trireme_layer(train USES base device comm store text data model job step plan report diagnose)
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS TRIREME_VERSION="${PROJECT_VERSION}")
