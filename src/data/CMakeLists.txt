trireme_layer(data
  SOURCES encoder.cpp json_rows.cpp order.cpp packing.cpp reader.cpp sample.cpp sources.cpp
  USES base text
  PRIVATE simdjson::simdjson)
