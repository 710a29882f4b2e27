#include "report/tensorboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <fstream>
#include <limits>

#include "base/json.h"

namespace trireme::report {
namespace {

// A record is its length in 8 bytes, a checksum of those, an Event in protobuf's wire format, and a checksum of that.
constexpr int64_t kHeaderBytes = 12;
constexpr int64_t kChecksumBytes = 4;

// Protobuf's keys, of a field's number and its wire type.
constexpr char kWallTime = 1 << 3 | 1;
constexpr char kStep = 2 << 3;
constexpr char kFileVersion = 3 << 3 | 2;
constexpr char kSummary = 5 << 3 | 2;
constexpr char kSessionLog = 7 << 3 | 2;
constexpr char kSessionStatus = 1 << 3;  // of a SessionLog
constexpr char kValue = 1 << 3 | 2;      // of a Summary
constexpr char kTag = 1 << 3 | 2;        // of a Value
constexpr char kSimpleValue = 2 << 3 | 5;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".trireme";

template <class Number>
std::string bytes_of(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(char key, const std::string& bytes) { return key + varint(bytes.size()) + bytes; }

// CRC-32C, rotated and offset as TensorFlow has it.
std::string checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
  }
  return bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

// Of an event that `write_event` made.
int64_t step_of(std::string_view event) {
  uint64_t step = 0;
  for (size_t at = 2 + sizeof(double), shift = 0; at < event.size() && shift < 64; ++at, shift += 7) {
    step |= uint64_t{static_cast<uint8_t>(event[at]) & 0x7fU} << shift;
    if ((event[at] & 0x80) == 0) break;
  }
  return static_cast<int64_t>(step);
}

// The length of the whole records that still stand.
int64_t bytes_until(const fs::path& file, int64_t update, bool evaluation_pending) {
  constexpr uint64_t kLongestEvent = 1 << 20;
  std::ifstream stream(file, std::ios::binary);
  int64_t kept = 0;
  for (std::array<char, kHeaderBytes> header{}; stream.read(header.data(), kHeaderBytes);) {
    uint64_t length = 0;
    std::memcpy(&length, header.data(), sizeof length);
    std::string event(std::min(length, kLongestEvent) + kChecksumBytes, '\0');
    if (length == 0 || length > kLongestEvent || !stream.read(event.data(), std::ssize(event))) break;
    const bool is_redone = evaluation_pending && event.find("eval/") != std::string::npos;
    if (step_of(event) > update - (is_redone ? 1 : 0)) break;
    kept += kHeaderBytes + std::ssize(event);
  }
  return kept;
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Returns the name for the next file, which sorts after the others whatever this host's clock says.
fs::path cut_earlier_files(const fs::path& folder, int64_t update, bool evaluation_pending) {
  make_folder(folder);
  auto stamp = static_cast<int64_t>(unix_time());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) continue;
    stamp = std::max<int64_t>(stamp, std::strtoll(&name[kPrefix.size()], nullptr, 10) + 1);
    fs::resize_file(entry.path(), update > 0 ? bytes_until(entry.path(), update, evaluation_pending) : 0);
    if (update == 0) fs::remove(entry.path());
  }
  return folder / fmt::format("{}{:010}{}", kPrefix, stamp, kSuffix);
}

}  // namespace

TensorBoard::TensorBoard(const fs::path& folder, int64_t update, bool evaluation_pending)
    : file_(cut_earlier_files(folder, update, evaluation_pending), File::Mode::kReplace) {
  write_event(0, field(kFileVersion, "brain.Event:2"));
  // A TensorBoard that was watching drops what it has read from this step on.
  constexpr char kStart = 1;
  write_event(update > 0 ? update + 1 : 0, field(kSessionLog, {kSessionStatus, kStart}));
}

void TensorBoard::add(std::string_view metrics) {
  const Json record = Json::parse(metrics, "metrics.jsonl", "");
  const std::string set = record["set"] ? record["set"].string() + "/" : "";
  const std::string prefix = record["event"].string() == "eval" ? "eval/" + set : "train/";
  std::string summary;
  for (const std::string& name : record.keys()) {
    if (name == "step" || record[name].is_string() || record[name].is_array()) continue;
    const auto value = static_cast<float>(record[name].number_or(std::numeric_limits<double>::quiet_NaN()));
    summary += field(kValue, field(kTag, prefix + name) + kSimpleValue + bytes_of(value));
  }
  write_event(record["step"].integer(), field(kSummary, summary));
}

void TensorBoard::write_event(int64_t step, const std::string& contents) {
  const std::string event = kWallTime + bytes_of(unix_time()) + kStep + varint(step) + contents;
  const std::string length = bytes_of<uint64_t>(event.size());
  file_.write(length + checksum(length) + event + checksum(event));
}

}  // namespace trireme::report
