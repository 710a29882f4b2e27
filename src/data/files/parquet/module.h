#pragma once

// What trireme-parquet.so gives the program. It is plain C, so the two need not share a C++ library.

#include <cstddef>
#include <cstdint>

// A function that can fail returns null, or a message that holds until the thread's next call.
struct TriremeParquet {
  static constexpr int kVersion = 3;

  int version;
  // The file is Parquet, or else Arrow's own format, as a stream or as a file. See arrow_records for `parses_json`.
  const char* (*open)(const char* path, bool is_parquet, bool parses_json, void** reader, int64_t* rows);
  // The next row as a JSON object, which holds until the next call; a size of 0 at the end.
  const char* (*next)(void* reader, const char** json, size_t* size);
  void (*close)(void* reader);

  // Writes Parquet with a column of ids, which are `numbers` or else `texts`, and one of vectors.
  const char* (*create)(const char* path, const char* id_column, bool ids_are_texts, const char* vector_column,
                        int64_t width, void** writer);
  const char* (*append)(void* writer, int64_t rows, const int64_t* numbers, const char* const* texts,
                        const float* vectors);
  // The writer is gone after this, even if it fails.
  const char* (*finish)(void* writer);
};

extern "C" const TriremeParquet* trireme_parquet();
