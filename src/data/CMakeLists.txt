trireme_layer(data USES base text PRIVATE simdjson::simdjson)
