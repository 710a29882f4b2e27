trireme_layer(generate USES base device comm store text data job step plan supervise export PRIVATE PkgConfig::pcre2)
