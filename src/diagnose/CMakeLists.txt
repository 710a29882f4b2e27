trireme_layer(diagnose USES base device comm store plan PRIVATE PkgConfig::pcre2)
# It opens the namespace `diagnose`, whose Event, Stream and Role would then hide those of other layers.
set_source_files_properties(explain.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
