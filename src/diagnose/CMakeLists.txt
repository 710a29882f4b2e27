trireme_layer(diagnose USES base device comm PRIVATE PkgConfig::pcre2)
