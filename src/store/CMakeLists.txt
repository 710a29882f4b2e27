trireme_layer(store USES base PRIVATE CURL::libcurl OpenSSL::Crypto)
