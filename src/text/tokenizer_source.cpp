#include "text/tokenizer_source.h"

#include <algorithm>
#include <array>

#include "base/hash.h"

namespace trireme {
namespace {

// Raised when the same files come to give other ids, so that data prepared before is not reused.
constexpr uint64_t kIdsVersion = 1;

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

std::string standard_name_of(const fs::path& file) {
  const fs::path extension = file.extension();
  if (extension == ".json") return "tokenizer.json";
  return extension == ".model" || extension == ".tiktoken" || extension == ".spm" ? "tokenizer.model" : "vocab.txt";
}

}  // namespace

TokenizerSource TokenizerSource::read(const fs::path& folder_or_file) {
  TokenizerSource source{.path = folder_or_file};
  const std::string named = is_folder(folder_or_file) ? "" : folder_or_file.filename().string();
  if (!named.empty() && !holds_vocabulary(named)) {
    source.files.push_back({standard_name_of(folder_or_file), read_file(folder_or_file)});
    return source;
  }
  if (!named.empty()) source.path = folder_or_file.parent_path();
  for (const std::string& name : tokenizer_file_names()) {
    const bool is_wanted =
        named.empty() || !holds_vocabulary(name) || (is_half_of_a_pair(named) && is_half_of_a_pair(name));
    if (name == named || (is_wanted && is_present(source.path / name))) {
      source.files.push_back({name, read_file(source.path / name)});
    }
  }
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
  uint64_t hash = kIdsVersion;
  const auto mix = [&](std::string_view text) { hash = hash_of(std::as_bytes(std::span(text)), hash); };
  for (const Entry& file : files) {
    mix(file.name);
    mix(file.contents);
  }
  for (const std::string& token : added_tokens) mix(token);
  return hash;
}

std::vector<TokenizerSource::Entry> TokenizerSource::files_to_export() const { return files; }

std::span<const std::string> tokenizer_file_names() {
  static const std::array<std::string, 9> names = {"tokenizer.json",
                                                   "tokenizer_config.json",
                                                   "special_tokens_map.json",
                                                   "tokenizer.model",
                                                   "vocab.json",
                                                   "merges.txt",
                                                   "vocab.txt",
                                                   "added_tokens.json",
                                                   "chat_template.jinja"};
  return names;
}

}  // namespace trireme
