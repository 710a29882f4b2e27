trireme_layer(text USES base PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
