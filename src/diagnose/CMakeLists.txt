trireme_layer(diagnose USES base device comm store plan PRIVATE PkgConfig::pcre2)
