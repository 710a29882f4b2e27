#include "data/cache/cache_key.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/build_turn.h"
#include "data/cache/cache_file.h"
#include "data/files/formats.h"

namespace trireme {
namespace {

// Goes up with every change, here or in the text layer, that gives other samples for the same files.
constexpr int kReadingVersion = 5;

constexpr int64_t kWorthRemembering = 64 << 20;

uint64_t hash_text(std::string_view text, uint64_t seed = 0) { return hash_of(std::as_bytes(std::span(text)), seed); }

struct stat status_of(const DataFile& file) {
  struct stat status {};
  ::stat(file.path.c_str(), &status);  // reading it will say what is wrong
  return status;
}

// A file may be written twice within one tick of its clock, so a stamp is trusted only once that tick has passed.
bool is_settled(const DataFile& file) { return status_of(file).st_ctime + 2 < std::time(nullptr); }

uint64_t read_and_hash(std::span<const DataFile> files, BuildTurn* turn) {
  constexpr int64_t kBlock = 1 << 20;
  uint64_t hash = 0;
  std::string block;
  for (const DataFile& named : files) {
    const File file(named.path, File::Mode::kRead);
    const int64_t size = file.size();
    hash = hash_text(std::to_string(size), hash);
    for (int64_t at = 0; at < size; at += kBlock) {
      block.resize(std::min(kBlock, size - at));
      file.read_at(at, block.data(), std::ssize(block));
      hash = hash_text(block, hash);
      if (turn != nullptr) turn->show_life();
    }
  }
  return hash;
}

std::optional<uint64_t> remembered(const fs::path& path) {
  try {
    const std::string text = read_file(path);
    uint64_t hash = 0;
    if (text.size() == 16 && std::from_chars(text.data(), text.data() + 16, hash, 16).ptr == text.data() + 16)
      return hash;
  } catch (const InputError&) {
  }
  return std::nullopt;
}

}  // namespace

uint64_t stamp_of(std::span<const DataFile> files) {
  uint64_t stamp = 0;
  for (const DataFile& file : files) {
    const struct stat s = status_of(file);
    stamp = hash_text(fmt::format("{} {} {} {}.{} {}.{}", file.path.string(), s.st_ino, s.st_size, s.st_mtim.tv_sec,
                                  s.st_mtim.tv_nsec, s.st_ctim.tv_sec, s.st_ctim.tv_nsec),
                      stamp);
  }
  return stamp;
}

int64_t bytes_in(std::span<const DataFile> files) {
  int64_t bytes = 0;
  for (const DataFile& file : files) bytes += status_of(file).st_size;
  return bytes;
}

uint64_t contents_hash(std::span<const DataFile> files, const fs::path& folder) {
  if (bytes_in(files) < kWorthRemembering || !std::ranges::all_of(files, is_settled))
    return read_and_hash(files, nullptr);
  const fs::path path = folder / fmt::format("{:016x}.hash", stamp_of(files));
  std::optional<uint64_t> hash = remembered(path);
  if (hash) return *hash;
  try {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    BuildTurn turn(path.string() + ".lock", [] {});
    if (const std::optional<uint64_t> meanwhile = remembered(path)) return *meanwhile;
    hash = read_and_hash(files, &turn);
    write_file_atomically(path, fmt::format("{:016x}", *hash));
  } catch (const RunError&) {
    // A folder that cannot be written to is reported if the samples are not in it either.
  } catch (const fs::filesystem_error&) {
  }
  return hash ? *hash : read_and_hash(files, nullptr);
}

uint64_t cache_key(uint64_t contents, std::span<const DataFile> files, const ReadOptions& options,
                   const EncodingSettings& settings, uint64_t tokenizer_fingerprint) {
  const auto number = [](auto choice) { return static_cast<int>(choice); };
  uint64_t key = hash_text(fmt::format("{} {} {} {}", kCacheVersion, kReadingVersion, contents, tokenizer_fingerprint));
  for (const DataFile& file : files) key = hash_text(std::to_string(number(format_by_name(file.name))), key);

  // Unpacked, so that a new member does not compile until it is in the key.
  const auto& [version, format, encoding, text_unit, id_type, columns, templates, ignored, pair_format, alpaca,
               long_samples, overlap, skip_bad_rows, rows, tokenising, targets, drop_empty, cut_end, join_rows] =
      options;
  const auto& [prompt, response, text, messages, ids, label] = columns;
  const auto& [prompt_template, response_template, text_template, row_template] = templates;
  const auto& [pair_tokens, chat_turns, always_adds_special, special_as_text, bos, eos] = tokenising;
  const auto& [ignored_fields, ignores_extras] = ignored;
  const auto& [prompts_from, last_response_only, never] = targets;
  for (const std::string& each :
       {encoding, id_type, prompt, response, text, messages, ids, prompt_template, response_template, text_template,
        row_template, rows, bos.value_or("auto"), eos.value_or("auto")})
    key = hash_text(each, key + 1);
  for (const std::string& each : never) key = hash_text(each, key + 1);
  key = hash_text(fmt::format("{} {} {}", version, ignores_extras, number(pair_format)), key);
  for (const std::string& each : ignored_fields) key = hash_text(each, key + 1);
  key = hash_text(fmt::format("{} {} {} {} {} {} {} {} {}", number(format), number(text_unit), number(alpaca),
                              number(long_samples), overlap, skip_bad_rows, drop_empty, number(cut_end), join_rows),
                  key);
  key = hash_text(fmt::format("{} {} {} {} {} {}", number(pair_tokens), number(chat_turns), always_adds_special,
                              special_as_text, prompts_from, last_response_only),
                  key);

  [[maybe_unused]] const auto& [vocabulary, max_length, document_length, tokenizer, chat_format, expects_chats,
                                model_eos, masked_lm, special_ids, channels, class_column, arrays, refuses_media, use,
                                pooled, pad_id, labels, keeps_prompts, thinks, system, tools, id_column] = settings;
  key = hash_text(fmt::format("{} {} {} {} {} {} {}", number(use), number(pooled), pad_id, number(labels.form()),
                              keeps_prompts, thinks, label),
                  key);
  key = hash_text(id_column, hash_text(tools, hash_text(system, key)));
  for (const std::string& name : labels.names()) key = hash_text(name, key + 1);
  if (!class_column.column.empty()) key = hash_text(fmt::format("{} {}", class_column.size, class_column.column), key);
  for (const ArraySpec& array : arrays)
    key = hash_text(fmt::format("{} {}", array.name, fmt::join(array.shape, ",")), key);
  if (refuses_media) key = hash_text("refuses media", key);
  for (const ChannelSpec& channel : channels) key = hash_text(fmt::format("{} {}", channel.size, channel.column), key);
  return hash_text(fmt::format("{} {} {} {} {} {}", vocabulary, max_length, document_length, model_eos.value_or(-1),
                               masked_lm, fmt::join(special_ids, ",")),
                   key);
}

}  // namespace trireme
