#include "text/tokenizer_source.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/strings.h"

namespace trireme {
namespace {

constexpr std::array<std::string_view, 5> kVocabularyFiles = {"tokenizer.json", "tokenizer.model", "vocab.json",
                                                              "merges.txt", "vocab.txt"};

bool holds_vocabulary(std::string_view name) { return std::ranges::count(kVocabularyFiles, name) > 0; }
bool is_half_of_a_pair(std::string_view name) { return name == "vocab.json" || name == "merges.txt"; }

// A link that leads nowhere is a broken download, not an absent file.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Windows' tools write a byte-order mark, and some write UTF-16 after it.
std::string as_utf8(std::string bytes, const fs::path& path) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) {
    return std::string(without_byte_order_mark(bytes, path));
  }
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", bytes.starts_with(std::string_view("\xff\xfe\0\0", 4)) ? "UTF-32" : "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
  }
  if (unread > 0) throw InputError(path.string(), "the file's UTF-16 could not be read", "save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

std::string read_contents(const fs::path& path) { return as_utf8(read_file(path), path); }

// By what it holds, or else by its extension.
std::string standard_name_of(const fs::path& file, std::string_view contents) {
  const std::string extension = lower_case(file.extension().string());
  const auto mentions = [&](std::string_view key) { return contents.find(key) != std::string_view::npos; };
  if (extension == ".json" || (contents.starts_with('{') && mentions("\":"))) {
    return mentions("\"added_tokens\"") || (mentions("\"model\"") && mentions("\"vocab\"")) ? "tokenizer.json"
                                                                                            : "vocab.json";
  }
  const bool is_sentencepiece = contents.starts_with('\n') && contents.find('\0') != std::string_view::npos;
  const bool is_tiktoken = contents.starts_with("IQ== 0");  // "!" has the first rank
  return is_sentencepiece || is_tiktoken || extension == ".model" || extension == ".tiktoken" ? "tokenizer.model"
                                                                                              : "vocab.txt";
}

std::string model_type_in(const fs::path& folder) {
  try {
    return Json::read(folder / "config.json", "")["model_type"].string_or("");
  } catch (const InputError&) {
    return "";  // there need not be one, and the model's own reader reports a broken one
  }
}

}  // namespace

TokenizerSource TokenizerSource::read(const fs::path& folder_or_file) {
  TokenizerSource source{.path = folder_or_file};
  const std::string named = is_folder(folder_or_file) ? "" : folder_or_file.filename().string();
  if (!named.empty() && !holds_vocabulary(named)) {
    if (named == "config.json" || std::ranges::count(tokenizer_file_names(), named) > 0) {
      throw InputError(folder_or_file.string(), "this file holds no vocabulary", "name the folder that it is in");
    }
    std::string contents = read_contents(folder_or_file);
    source.files.push_back({standard_name_of(folder_or_file, contents), std::move(contents)});
    return source;
  }
  if (!named.empty()) source.path = folder_or_file.parent_path();
  for (const std::string& name : tokenizer_file_names()) {
    const bool is_wanted =
        named.empty() || !holds_vocabulary(name) || (is_half_of_a_pair(named) && is_half_of_a_pair(name));
    if (name == named || (is_wanted && is_present(source.path / name))) {
      source.files.push_back({name, read_contents(source.path / name)});
    }
  }
  source.model_type = model_type_in(source.path);
  return source;
}

bool TokenizerSource::has_vocabulary() const {
  return std::ranges::any_of(files, [](const Entry& file) { return holds_vocabulary(file.name); });
}

const std::string* TokenizerSource::find(std::string_view name) const {
  const auto found = std::ranges::find(files, name, &Entry::name);
  return found == files.end() ? nullptr : &found->contents;
}

std::string TokenizerSource::place_of(std::string_view name) const {
  std::error_code ignored;
  return (fs::is_regular_file(path, ignored) ? path : path / name).string();
}

uint64_t TokenizerSource::fingerprint() const {
  uint64_t hash = 0;
  const auto mix = [&](std::string_view text) { hash = hash_of(std::as_bytes(std::span(text)), hash); };
  mix(model_type);
  for (const Entry& file : files) {
    mix(file.name);
    mix(file.contents);
  }
  for (const std::string& token : added_tokens) mix(token);
  if (!pad_token.empty()) mix("pad_token " + pad_token);
  return hash;
}

std::span<const std::string> tokenizer_file_names() {
  static const std::array<std::string, 10> names = {"tokenizer.json",
                                                    "tokenizer_config.json",
                                                    "special_tokens_map.json",
                                                    "tokenizer.model",
                                                    "vocab.json",
                                                    "merges.txt",
                                                    "vocab.txt",
                                                    "added_tokens.json",
                                                    "chat_template.jinja",
                                                    "chat_template.json"};
  return names;
}

}  // namespace trireme
