#include "job/vocabulary_table.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/files/formats.h"
#include "data/rows/cells.h"
#include "data/rows/row.h"

namespace trireme {
namespace {

constexpr const char* kTableName = "vocab.csv";

// The reader's own remedy for a missing header is meant for a job's data.
std::unique_ptr<RecordSource> open_table(const fs::path& path, const ReadOptions& options, int64_t& bytes_read) {
  try {
    return open_records({path, path.string()},
                        {options, {}, {}, [](int64_t /*line*/, const std::string& /*note*/) {}, bytes_read});
  } catch (const InputError& error) {
    if (error.remedy().find("data.columns") == std::string::npos) throw;
    throw InputError("", error.what(), "a vocabulary needs the columns TOKEN and ID");
  }
}

std::map<int64_t, std::string> tokens_by_id(const fs::path& path) {
  const ReadOptions options{.columns = {.prompt = "TOKEN", .response = "ID"}};
  int64_t bytes_read = 0;
  const std::unique_ptr<RecordSource> records = open_table(path, options, bytes_read);
  std::map<int64_t, std::string> tokens;
  Cells cells;
  while (const std::optional<Record> record = records->next()) {
    try {
      if (record->fault) throw BadRow(*record->fault);
      cells.parse(record->text);
      if (!cells.has("TOKEN") || !cells.has("ID"))
        throw BadRow{"a vocabulary has the columns TOKEN and ID, and this has " + cells.names(),
                     "name them in its first line"};
      const std::vector<int64_t> id = cells.filled("ID") ? cells.integers("ID") : std::vector<int64_t>();
      if (id.size() != 1 || id[0] < 0)
        throw BadRow{fmt::format("'{}' is not an id", shorten(cells.peek("ID"))), "give a whole number from 0 on"};
      if (const auto [other, is_new] = tokens.emplace(id[0], cells.text_or_empty("TOKEN")); !is_new)
        throw BadRow{fmt::format("the id {} is already that of '{}'", id[0], shorten(other->second)),
                     "give each token its own"};
    } catch (const BadRow& bad) {
      throw InputError(fmt::format("{}:{}", path.string(), record->number), bad.problem, bad.remedy);
    }
  }
  if (tokens.empty())
    throw InputError(path.string(), "it has no tokens", "give each a line, under a header with TOKEN and ID");
  return tokens;
}

// Two sources of events may use one code, and rows of ids tell them apart. As a text, it means the last.
TokenizerSource read_table(const fs::path& path) {
  nlohmann::json ids = nlohmann::json::object();
  std::vector<std::string> repeated;
  for (const auto& [id, text] : tokens_by_id(path)) {
    const std::string token = text.empty() ? fmt::format("[unused_{}]", id) : text;
    if (ids.contains(token)) {
      const int64_t earlier = ids[token];
      ids[fmt::format("{}#{}", token, earlier)] = earlier;
      repeated.push_back(shorten(token));
    }
    ids[token] = id;
  }
  if (!repeated.empty())
    log::info("{}: more than one id has the text {}", path.string(), printable(list_of(repeated, "or", 4)));
  return {.path = path,
          .files = {{"vocab.json", ids.dump()}, {"tokenizer_config.json", R"({"do_basic_tokenize": false})"}}};
}

}  // namespace

TokenizerSource read_tokenizer_or_table(const fs::path& folder_or_file) {
  std::error_code ignored;
  const FileFormat format = format_by_name(folder_or_file.filename().string());
  if ((format == FileFormat::kCsv || format == FileFormat::kTsv) && fs::is_regular_file(folder_or_file, ignored))
    return read_table(folder_or_file);
  TokenizerSource source = TokenizerSource::read(folder_or_file);
  if (source.has_vocabulary() || !fs::is_regular_file(folder_or_file / kTableName, ignored)) return source;
  return read_table(folder_or_file / kTableName);
}

}  // namespace trireme
