trireme_layer(text USES base PRIVATE OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
