#pragma once

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

#include <algorithm>
#include <memory>

namespace trireme {

// See TriremeParquet::create. It holds one row group in memory.
class VectorWriter {
 public:
  VectorWriter(const char* path, const char* id_column, bool ids_are_texts, const char* vector_column, int64_t width)
      : ids_are_texts_(ids_are_texts),
        width_(width),
        schema_(arrow::schema(
            {arrow::field(id_column, ids_are_texts ? arrow::utf8() : arrow::int64()),
             arrow::field(vector_column, arrow::fixed_size_list(arrow::float32(), static_cast<int32_t>(width)))})) {
    constexpr int64_t kGroupValues = 1 << 22;
    parquet::WriterProperties::Builder properties;
    properties.disable_dictionary()->max_row_group_length(std::max<int64_t>(1, kGroupValues / width));
    PARQUET_ASSIGN_OR_THROW(file_, arrow::io::FileOutputStream::Open(path));
    PARQUET_ASSIGN_OR_THROW(
        writer_, parquet::arrow::FileWriter::Open(*schema_, arrow::default_memory_pool(), file_, properties.build(),
                                                  parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  }

  void append(int64_t rows, const int64_t* numbers, const char* const* texts, const float* vectors) {
    std::shared_ptr<arrow::Array> ids;
    if (ids_are_texts_) {
      arrow::StringBuilder builder;
      for (int64_t row = 0; row < rows; ++row) PARQUET_THROW_NOT_OK(builder.Append(texts[row]));
      PARQUET_THROW_NOT_OK(builder.Finish(&ids));
    } else {
      ids = std::make_shared<arrow::Int64Array>(rows, arrow::Buffer::Wrap(numbers, rows));
    }
    const auto values = std::make_shared<arrow::FloatArray>(rows * width_, arrow::Buffer::Wrap(vectors, rows * width_));
    const auto lists = std::make_shared<arrow::FixedSizeListArray>(schema_->field(1)->type(), rows, values);
    PARQUET_THROW_NOT_OK(writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, rows, {ids, lists})));
  }

  void close() {
    PARQUET_THROW_NOT_OK(writer_->Close());
    PARQUET_THROW_NOT_OK(file_->Close());
  }

 private:
  bool ids_are_texts_;
  int64_t width_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace trireme
