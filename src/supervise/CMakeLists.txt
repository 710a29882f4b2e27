trireme_layer(supervise USES base comm job)
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS TRIREME_VERSION="${PROJECT_VERSION}")
