#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "data/files/records.h"
#include "fuzz/targets.h"
#include "text/utf8.h"

namespace trireme::fuzz {
namespace {

// A few bytes of zstd can hold gigabytes of rows.
constexpr size_t kMostRecords = 10'000;

class Pieces final : public ByteStream {
 public:
  Pieces(std::string_view bytes, size_t piece) : ByteStream("rows"), bytes_(bytes), piece_(piece) {}

 private:
  size_t produce(char* to, size_t count) override {
    const size_t copied = bytes_.copy(to, std::min(count, piece_));
    bytes_.remove_prefix(copied);
    return copied;
  }

  std::string_view bytes_;
  size_t piece_;
};

bool is_header(std::span<const std::string> cells) {
  return std::ranges::count(cells, "text") + std::ranges::count(cells, "prompt") > 0;
}

std::unique_ptr<RecordSource> open(const Input::Part& file, size_t piece) {
  std::unique_ptr<ByteStream> bytes = decompressed(std::make_unique<Pieces>(file.contents, piece));
  if (file.name == "mds") return mds_records(std::move(bytes), {}, [](std::string_view) { return false; });
  TextInput text(as_utf8(std::move(bytes), ""));
  if (file.name == "csv") return csv_records(std::move(text), ',', is_header, [](int64_t, const std::string&) {});
  if (file.name == "json") return json_records(std::move(text), is_header);
  constexpr std::array kUnits = {TextUnit::kFile, TextUnit::kParagraph, TextUnit::kLine, TextUnit::kRawLine};
  return text_records(std::move(text), kUnits.at(file.contents.size() % kUnits.size()), {});
}

std::vector<std::pair<int64_t, std::string>> read(const Input::Part& file, size_t piece) {
  const std::unique_ptr<RecordSource> source = open(file, piece);
  std::vector<std::pair<int64_t, std::string>> records;
  while (records.size() < kMostRecords) {
    const std::optional<Record> record = source->next();
    if (!record) break;
    if (file.name == "csv" && !record->fault && utf8::is_valid(record->text)) {
      try {
        Json::parse(record->text, "", "");
      } catch (const InputError&) {
        expect(false, "a table's row becomes valid JSON");
      }
    }
    records.emplace_back(record->number, record->fault ? "" : record->text);
  }
  return records;
}

}  // namespace

void rows(const Input& input) {
  for (const Input::Part& file : input.parts) {
    const auto whole = read(file, std::string::npos);
    expect(std::ranges::is_sorted(whole, {}, &std::pair<int64_t, std::string>::first),
           "line numbers never go backwards");
    expect(whole == read(file, 3), "rows do not depend on the pieces in which bytes arrive");
  }
}

}  // namespace trireme::fuzz
