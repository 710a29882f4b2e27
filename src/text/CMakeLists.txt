trireme_layer(text
  SOURCES added_tokens.cpp bpe.cpp decoder.cpp merges.cpp normalizer.cpp pattern.cpp pre_tokenizer.cpp
          regex_dialect.cpp special_tokens.cpp tokenizer.cpp tokenizer_file.cpp unicode.cpp utf8.cpp vocabulary.cpp
  USES base
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
