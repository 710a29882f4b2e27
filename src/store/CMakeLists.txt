trireme_layer(store USES base PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::pugixml Threads::Threads)
