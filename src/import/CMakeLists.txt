trireme_layer(import USES base store job PRIVATE PkgConfig::yaml_cpp)
