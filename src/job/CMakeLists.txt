trireme_layer(job USES base store text data model optim parallel PRIVATE PkgConfig::yaml_cpp)
