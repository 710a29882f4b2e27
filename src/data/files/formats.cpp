#include "data/files/formats.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "data/rows/column_names.h"

namespace trireme {
namespace {

using namespace std::string_view_literals;
using enum FileFormat;

constexpr std::array<std::pair<std::string_view, FileFormat>, 19> kExtensions = {{
    {".jsonl", kJson},  {".ndjson", kJson},  {".json", kJson},     {".jsonlines", kJson},  {".csv", kCsv},
    {".tsv", kTsv},     {".tab", kTsv},      {".txt", kText},      {".text", kText},       {".md", kText},
    {".h5", kHdf5},     {".hdf5", kHdf5},    {".hdf", kHdf5},      {".parquet", kParquet}, {".pq", kParquet},
    {".arrow", kArrow}, {".arrows", kArrow}, {".feather", kArrow}, {".mds", kMds},
}};

constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";
constexpr std::string_view kParquetMagic = "PAR1\x15";
constexpr std::string_view kArrowFileMagic = "ARROW1\0\0"sv;
constexpr std::string_view kArrowStreamMagic = "\xff\xff\xff\xff";

// What people have in place of a data file, by the bytes at an offset.
struct Unreadable {
  size_t offset;
  std::string_view magic;
  const char* what;
  const char* remedy;
};
constexpr std::array<Unreadable, 13> kUnreadable = {{
    {0, "PK\x03\x04", "a zip archive or an Excel workbook", "unpack it, or save the sheet as CSV"},
    {0, "\xd0\xcf\x11\xe0", "an Office document", "save it as CSV or as text"},
    {0, "%PDF-", "a PDF", "extract its text"},
    {257, "ustar\0"sv, "a tar archive", "unpack it"},
    {257, "ustar  \0"sv, "a tar archive", "unpack it"},
    {4, "1AY&SY", "compressed with bzip2", "decompress it, or use gzip or zstd"},
    {0, "\xfd\x37zXZ", "compressed with xz", "decompress it, or use gzip or zstd"},
    {0, "\x93NUMPY", "a NumPy array", "write it to HDF5, as input_ids"},
    {0, "version https://git-lfs.", "a Git LFS pointer, not the data", "run `git lfs pull`"},
    {0, kHdf5Magic, "HDF5 under gzip or zstd", "decompress it"},
    {0, kParquetMagic, "Parquet under gzip or zstd", "decompress it"},
    {0, kArrowFileMagic, "Arrow under gzip or zstd", "decompress it"},
    {0, kArrowStreamMagic, "Arrow under gzip or zstd", "decompress it"},
}};

class FileBytes : public ByteStream {
 public:
  FileBytes(const DataFile& file, int64_t& bytes_read)
      : ByteStream(file.name), file_(file.path, File::Mode::kRead), bytes_read_(bytes_read) {}

 private:
  size_t produce(char* to, size_t count) override {
    const int64_t got = file_.read_some(to, static_cast<int64_t>(count));
    bytes_read_ += got;
    return got;
  }

  File file_;
  int64_t& bytes_read_;
};

void refuse_unreadable(ByteStream& bytes) {
  const std::string_view start = bytes.peek(512);
  for (const Unreadable& kind : kUnreadable) {
    if (start.size() > kind.offset && start.substr(kind.offset).starts_with(kind.magic))
      throw InputError(bytes.name(), std::string("the file is ") + kind.what, kind.remedy);
  }
}

bool starts_as_json(std::string_view text) {
  text = without_blanks(text);
  for (int level = 0; level < 2 && text.starts_with('['); ++level) text = without_blanks(text.substr(1));
  return text.starts_with('{') && without_blanks(text.substr(1)).starts_with('"');
}

// Excel saves a table as "Unicode text", and rows of JSON get into .txt files too.
FileFormat format_of_text(const DataFile& file, const TextInput& input, const HeaderTest& is_header,
                          const OnNote& note) {
  const FileFormat named = format_by_name(file.name);
  if (named != kAuto && named != kText) return named;
  const bool json = starts_as_json(input.rest());
  if (json || starts_with_header(input.rest(), is_header)) {
    if (named == kText)
      note(1, std::string("read as ") + (json ? "JSON" : "a table") + "; data.format=text would take it as plain text");
    return json ? kJson : kCsv;
  }
  if (named == kText || without_blanks(input.rest()).empty()) return kText;
  throw InputError(file.name, "neither its name nor its first line tells its format",
                   "set data.format to json, csv, tsv or text");
}

}  // namespace

FileFormat format_by_name(std::string_view name) {
  const std::string lower = column_key(name);
  name = lower;
  for (const std::string_view packed : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (name.ends_with(packed)) name.remove_suffix(packed.size());
  }
  const auto* const found =
      std::ranges::find_if(kExtensions, [&](const auto& known) { return name.ends_with(known.first); });
  return found == kExtensions.end() ? kAuto : found->second;
}

std::unique_ptr<RecordSource> open_records(const DataFile& file, const RecordSettings& settings) {
  const ReadOptions& options = settings.options;
  std::unique_ptr<ByteStream> bytes = std::make_unique<FileBytes>(file, settings.bytes_read);
  FileFormat format = options.format;
  if (bytes->peek(kHdf5Magic.size()) == kHdf5Magic) format = kHdf5;
  if (bytes->peek(kParquetMagic.size()) == kParquetMagic) format = kParquet;
  for (const std::string_view magic : {kArrowFileMagic, kArrowStreamMagic}) {
    if (bytes->peek(magic.size()) == magic) format = kArrow;
  }
  if (format != kHdf5 && format != kParquet && format != kArrow) {
    bytes = decompressed(std::move(bytes));
    refuse_unreadable(*bytes);
  }

  const FileFormat likely = format == kAuto ? format_by_name(file.name) : format;
  if (likely == kHdf5) return hdf5_records(file, options.columns.ids, settings.goes_with_ids, settings.arrays);
  if (likely == kParquet || likely == kArrow) return arrow_records(file, likely, /*parses_json=*/options.since(2));
  if (likely == kMds) return mds_records(std::move(bytes), options, settings.goes_with_ids);

  TextInput input(as_utf8(std::move(bytes), options.encoding));
  const HeaderTest is_header = [&](std::span<const std::string> cells) {
    return names_a_sample(cells, options, settings.use);
  };
  if (format == kAuto) format = format_of_text(file, input, is_header, settings.note);
  if (format == kJson) return json_records(std::move(input), options.since(2) ? is_header : HeaderTest());
  if (format == kText) return text_records(std::move(input), options.text_unit, settings.may_cut);
  return csv_records(std::move(input), format == kTsv ? '\t' : ',', is_header, settings.note,
                     settings.use == RowUse::kTexts);
}

}  // namespace trireme
