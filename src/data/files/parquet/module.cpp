#include "module.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/utf8.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <cmath>
#include <memory>
#include <string>

#include "../json_text.h"
#include "module_writer.h"

namespace trireme {
namespace {

constexpr int64_t kBatchRows = 256;
constexpr int kDeepest = 64;

// Writes a column's values as JSON.
class ValueWriter {
 public:
  ValueWriter(std::string& json, bool parses_json) : json_(json), parses_json_(parses_json) {}

  void write(const arrow::Array& array, int64_t i, int depth) {  // NOLINT(misc-no-recursion): at most kDeepest levels
    if (depth > kDeepest) throw parquet::ParquetException("a column is nested more than ", kDeepest, " levels deep");
    if (array.IsNull(i)) return null();
    using Type = arrow::Type;
    switch (array.type_id()) {
      case Type::BOOL: json_ += as<arrow::BooleanArray>(array).Value(i) ? "true" : "false"; return;
      case Type::INT8: return number(as<arrow::Int8Array>(array).Value(i));
      case Type::INT16: return number(as<arrow::Int16Array>(array).Value(i));
      case Type::INT32: return number(as<arrow::Int32Array>(array).Value(i));
      case Type::INT64: return number(as<arrow::Int64Array>(array).Value(i));
      case Type::UINT8: return number(as<arrow::UInt8Array>(array).Value(i));
      case Type::UINT16: return number(as<arrow::UInt16Array>(array).Value(i));
      case Type::UINT32: return number(as<arrow::UInt32Array>(array).Value(i));
      case Type::UINT64: return number(as<arrow::UInt64Array>(array).Value(i));
      case Type::FLOAT: return number(as<arrow::FloatArray>(array).Value(i));
      case Type::DOUBLE: return number(as<arrow::DoubleArray>(array).Value(i));
      case Type::STRING: return append_json_string(as<arrow::StringArray>(array).GetView(i), json_);
      case Type::LARGE_STRING: return append_json_string(as<arrow::LargeStringArray>(array).GetView(i), json_);
      case Type::STRING_VIEW: return append_json_string(as<arrow::StringViewArray>(array).GetView(i), json_);
      case Type::BINARY: return bytes(as<arrow::BinaryArray>(array).GetView(i));
      case Type::LARGE_BINARY: return bytes(as<arrow::LargeBinaryArray>(array).GetView(i));
      case Type::LIST: return list(*as<arrow::ListArray>(array).value_slice(i), depth);
      case Type::LARGE_LIST: return list(*as<arrow::LargeListArray>(array).value_slice(i), depth);
      case Type::FIXED_SIZE_LIST: return list(*as<arrow::FixedSizeListArray>(array).value_slice(i), depth);
      case Type::MAP: return map(as<arrow::StructArray>(*as<arrow::MapArray>(array).value_slice(i)), depth);
      case Type::STRUCT: return fields(as<arrow::StructArray>(array), i, depth);
      case Type::EXTENSION: return extension(as<arrow::ExtensionArray>(array), i, depth);
      case Type::DICTIONARY: {
        const auto& coded = as<arrow::DictionaryArray>(array);
        return write(*coded.dictionary(), coded.GetValueIndex(i), depth + 1);
      }
      default: return bytes(as_text(array, i));  // dates, times and decimals
    }
  }

 private:
  template <class Array>
  static const Array& as(const arrow::Array& array) {
    return static_cast<const Array&>(array);
  }

  static std::string as_text(const arrow::Array& array, int64_t i) {
    PARQUET_ASSIGN_OR_THROW(const auto scalar, array.GetScalar(i));
    return scalar->ToString();
  }

  void null() { json_ += "null"; }

  template <class Number>
  void number(Number value) {
    return std::isfinite(value) ? append_json_number(value, json_) : null();
  }

  // Old writers store text as bytes. An image in a column that nobody reads must not spoil its row.
  void bytes(std::string_view value) {
    return arrow::util::ValidateUTF8(value) ? append_json_string(value, json_) : null();
  }

  // `datasets` gives the JSON type to values whose fields vary, such as messages with tool calls.
  void extension(const arrow::ExtensionArray& array, int64_t i, int depth) {  // NOLINT(misc-no-recursion)
    if (!parses_json_ || array.extension_type()->extension_name() != "arrow.json")
      return write(*array.storage(), i, depth + 1);
    json_ += as_text(*array.storage(), i);
  }

  void list(const arrow::Array& items, int depth) {  // NOLINT(misc-no-recursion)
    json_ += '[';
    for (int64_t i = 0; i < items.length(); ++i) {
      append_json_comma(json_);
      write(items, i, depth + 1);
    }
    json_ += ']';
  }

  void map(const arrow::StructArray& pairs, int depth) {  // NOLINT(misc-no-recursion)
    json_ += '{';
    for (int64_t i = 0; i < pairs.length(); ++i) {
      append_json_key(as_text(*pairs.field(0), i), json_);
      write(*pairs.field(1), i, depth + 1);
    }
    json_ += '}';
  }

  // A schema gives each message the fields of all, as nulls, and a chat template would take those as present.
  void fields(const arrow::StructArray& array, int64_t i, int depth) {  // NOLINT(misc-no-recursion)
    json_ += '{';
    for (int field = 0; field < array.num_fields(); ++field) {
      if (array.field(field)->IsNull(i)) continue;
      append_json_key(array.struct_type()->field(field)->name(), json_);
      write(*array.field(field), i, depth + 1);
    }
    json_ += '}';
  }

  std::string& json_;
  bool parses_json_;
};

// A file's record batches, in order.
class Batches {
 public:
  virtual ~Batches() = default;

  virtual int64_t rows() const = 0;
  // Null at the end.
  virtual std::shared_ptr<arrow::RecordBatch> next() = 0;
};

// It holds a page of each column, not a whole row group.
class ParquetBatches : public Batches {
 public:
  explicit ParquetBatches(const char* path) {
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_batch_size(kBatchRows);
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.OpenFile(path, /*memory_map=*/false, pages));
    PARQUET_ASSIGN_OR_THROW(file_, builder.properties(batches)->Build());
    PARQUET_ASSIGN_OR_THROW(batches_, file_->GetRecordBatchReader());
  }

  int64_t rows() const override { return file_->parquet_reader()->metadata()->num_rows(); }

  std::shared_ptr<arrow::RecordBatch> next() override {
    PARQUET_ASSIGN_OR_THROW(auto batch, batches_->Next());
    return batch;
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

// Arrow's IPC format: a stream, as `datasets` saves it, or a file, which is also Feather. The batches are mapped.
class IpcBatches : public Batches {
 public:
  explicit IpcBatches(const char* path) {
    PARQUET_ASSIGN_OR_THROW(bytes_, arrow::io::MemoryMappedFile::Open(path, arrow::io::FileMode::READ));
    options_.use_threads = false;
    PARQUET_ASSIGN_OR_THROW(const auto start, bytes_->ReadAt(0, 6));
    if (start->ToString() == "ARROW1") {
      PARQUET_ASSIGN_OR_THROW(file_, arrow::ipc::RecordBatchFileReader::Open(bytes_, options_));
      PARQUET_ASSIGN_OR_THROW(rows_, file_->CountRows());
      return;
    }
    // A stream does not state its length.
    rewind_stream();
    while (const auto batch = read()) rows_ += batch->num_rows();
    rewind_stream();
  }

  int64_t rows() const override { return rows_; }

  // Unlike Parquet's decoder, the IPC reader trusts the offsets that a file gives.
  std::shared_ptr<arrow::RecordBatch> next() override {
    std::shared_ptr<arrow::RecordBatch> batch = read();
    if (batch) PARQUET_THROW_NOT_OK(batch->ValidateFull());
    return batch;
  }

 private:
  void rewind_stream() {
    PARQUET_THROW_NOT_OK(bytes_->Seek(0));
    PARQUET_ASSIGN_OR_THROW(stream_, arrow::ipc::RecordBatchStreamReader::Open(bytes_, options_));
  }

  std::shared_ptr<arrow::RecordBatch> read() {
    if (file_ && next_ == file_->num_record_batches()) return nullptr;
    PARQUET_ASSIGN_OR_THROW(auto batch, file_ ? file_->ReadRecordBatch(next_++) : stream_->Next());
    return batch;
  }

  std::shared_ptr<arrow::io::MemoryMappedFile> bytes_;
  arrow::ipc::IpcReadOptions options_ = arrow::ipc::IpcReadOptions::Defaults();
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;  // one of these two is set
  std::shared_ptr<arrow::ipc::RecordBatchStreamReader> stream_;
  int next_ = 0;
  int64_t rows_ = 0;
};

class Reader {
 public:
  Reader(const char* path, bool is_parquet, bool parses_json) : parses_json_(parses_json) {
    arrow::util::InitializeUTF8();
    if (is_parquet) {
      batches_ = std::make_unique<ParquetBatches>(path);
    } else {
      batches_ = std::make_unique<IpcBatches>(path);
    }
  }

  int64_t rows() const { return batches_->rows(); }

  std::string_view next() {
    while (!batch_ || row_ == batch_->num_rows()) {
      batch_ = batches_->next();
      if (!batch_) return "";
      row_ = 0;
    }
    json_ = "{";
    for (int column = 0; column < batch_->num_columns(); ++column) {
      append_json_key(batch_->column_name(column), json_);
      ValueWriter(json_, parses_json_).write(*batch_->column(column), row_, 0);
    }
    ++row_;
    return json_ += '}';
  }

 private:
  bool parses_json_;
  std::unique_ptr<Batches> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t row_ = 0;
  std::string json_;
};

template <class Action>
const char* failure_of(Action action) {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

const char* open_file(const char* path, bool is_parquet, bool parses_json, void** reader, int64_t* rows) {
  return failure_of([&] {
    auto opened = std::make_unique<Reader>(path, is_parquet, parses_json);
    *rows = opened->rows();
    *reader = opened.release();
  });
}

const char* next_row(void* reader, const char** json, size_t* size) {
  return failure_of([&] {
    const std::string_view row = static_cast<Reader*>(reader)->next();
    *json = row.data();
    *size = row.size();
  });
}

void close_file(void* reader) { delete static_cast<Reader*>(reader); }

const char* create_file(const char* path, const char* id_column, bool ids_are_texts, const char* vector_column,
                        int64_t width, void** writer) {
  return failure_of([&] { *writer = new VectorWriter(path, id_column, ids_are_texts, vector_column, width); });
}

const char* append_rows(void* writer, int64_t rows, const int64_t* numbers, const char* const* texts,
                        const float* vectors) {
  return failure_of([&] { static_cast<VectorWriter*>(writer)->append(rows, numbers, texts, vectors); });
}

const char* finish_file(void* writer) {
  return failure_of([&] { std::unique_ptr<VectorWriter>(static_cast<VectorWriter*>(writer))->close(); });
}

}  // namespace
}  // namespace trireme

const TriremeParquet* trireme_parquet() {
  static const TriremeParquet module{TriremeParquet::kVersion, trireme::open_file,   trireme::next_row,
                                     trireme::close_file,      trireme::create_file, trireme::append_rows,
                                     trireme::finish_file};
  return &module;
}
