#include "store/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"

namespace trireme {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr int64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kDamaged = "the file is damaged; copy or download it again";
constexpr const char* kCutShort = "copy or download it again, and check the disk's free space";

struct ElementType {
  std::string_view name;
  int bits;
  std::optional<DType> dtype;
};

// Types that Trireme cannot train on are listed too: a model may hold them in buffers that nobody reads.
constexpr auto kElementTypes = std::to_array<ElementType>({{"F32", 32, DType::kF32},
                                                           {"BF16", 16, DType::kBF16},
                                                           {"F16", 16, DType::kF16},
                                                           {"F64", 64},
                                                           {"C64", 64},
                                                           {"I64", 64},
                                                           {"U64", 64},
                                                           {"I32", 32},
                                                           {"U32", 32},
                                                           {"I16", 16},
                                                           {"U16", 16},
                                                           {"I8", 8},
                                                           {"U8", 8},
                                                           {"BOOL", 8},
                                                           {"F8_E4M3", 8},
                                                           {"F8_E4M3FNUZ", 8},
                                                           {"F8_E5M2", 8},
                                                           {"F8_E5M2FNUZ", 8},
                                                           {"F8_E8M0", 8},
                                                           {"F6_E2M3", 6},
                                                           {"F6_E3M2", 6},
                                                           {"F4", 4}});

// A file whose first bytes make no sense as a length is often something else that has been given this name.
[[noreturn]] void refuse_header_length(const File& file, uint64_t length) {
  const std::string place = file.path().string();
  std::string start(std::min<int64_t>(file.size(), 32), '\0');
  file.read_at(0, start.data(), std::ssize(start));
  if (start.starts_with("version https://git-lfs")) {
    throw InputError(place, "this is a Git LFS pointer, not the weights", "run `git lfs pull` in its folder");
  }
  if (start.starts_with("PK\x03\x04")) {
    throw InputError(place, "this is a zip archive, as torch.save writes, not safetensors",
                     "load it in Python and write it with safetensors.torch.save_file");
  }
  throw InputError(place,
                   fmt::format("the first 8 bytes give a header of {} bytes, but the limit is {}", length,
                               format_count(kMostHeaderBytes)),
                   "the file is damaged or is not safetensors; copy or download it again");
}

std::string read_header(const File& file) {
  const int64_t size = file.size();
  const auto cut_short = [&](std::string_view part) {
    return InputError(file.path().string(),
                      fmt::format("the file is cut short: it ends after {}, inside {}", count_of(size, "byte"), part),
                      kCutShort);
  };
  if (size < kLengthBytes) throw cut_short("the header's length");
  uint64_t length = 0;
  file.read_at(0, &length, kLengthBytes);
  if (length > kMostHeaderBytes) refuse_header_length(file, length);
  const auto header_bytes = static_cast<int64_t>(length);
  if (header_bytes > size - kLengthBytes) throw cut_short("a header of " + count_of(header_bytes, "byte"));
  std::string header(length, '\0');
  file.read_at(kLengthBytes, header.data(), header_bytes);
  return header;
}

ElementType element_type(const Json& dtype) {
  for (const ElementType& type : kElementTypes) {
    if (type.name == dtype.string()) return type;
  }
  dtype.fail("unknown type " + dtype.shown(), "use weights in F32, F16 or BF16");
}

int64_t multiply(int64_t a, int64_t b, const Json& shape) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) shape.fail(fmt::format("the size of {} overflows", shape.shown()));
  return product;
}

// The offset of the result still counts from the end of the header.
StoredTensor parse_tensor(const std::string& name, const Json& entry) {
  const ElementType type = element_type(entry["dtype"]);
  StoredTensor tensor{.name = name, .stored_dtype = std::string(type.name), .dtype = type.dtype, .elements = 1};

  const Json shape = entry["shape"];
  for (const Json& extent : shape.items()) {
    if (extent.integer() < 0) extent.fail(fmt::format("the extent {} is negative", extent.integer()));
    tensor.shape.push_back(extent.integer());
    tensor.elements = multiply(tensor.elements, extent.integer(), shape);
  }
  const int64_t bits = multiply(tensor.elements, type.bits, shape);
  if (bits % 8 != 0) shape.fail(fmt::format("{} of {} does not fill whole bytes", shape.shown(), type.name));
  tensor.bytes = bits / 8;

  const Json offsets = entry["data_offsets"];
  const std::vector<Json> ends = offsets.items();
  if (ends.size() != 2 || ends[0].integer() < 0 || ends[1].integer() < ends[0].integer()) {
    offsets.fail("expected a start and an end, found " + offsets.shown());
  }
  tensor.offset = ends[0].integer();
  if (const int64_t span = ends[1].integer() - tensor.offset; span != tensor.bytes) {
    offsets.fail(fmt::format("{} spans {}, but shape {} of {} needs {}", offsets.shown(), count_of(span, "byte"),
                             shape.shown(), type.name, format_count(tensor.bytes)));
  }
  return tensor;
}

// The tensors, sorted by offset, must cover the data exactly.
void check_coverage(const std::vector<StoredTensor>& tensors, const Json& header, int64_t data_bytes) {
  int64_t covered = 0;
  std::string_view previous;
  for (const StoredTensor& tensor : tensors) {
    const Json entry = header[tensor.name];
    if (tensor.offset < covered) entry.fail(fmt::format("its bytes overlap those of {}", shorten(previous, 120)));
    if (tensor.offset > covered) {
      entry.fail(fmt::format("it follows a gap of {}", count_of(tensor.offset - covered, "byte")));
    }
    covered += tensor.bytes;
    previous = tensor.name;
    if (covered > data_bytes) {
      const int64_t needed = tensors.back().offset + tensors.back().bytes;
      entry.fail(fmt::format("the file is cut short: it has {} of data, but its header describes {}",
                             count_of(data_bytes, "byte"), format_count(needed)),
                 kCutShort);
    }
  }
  if (covered < data_bytes) {
    header.fail(fmt::format("the file goes on for {} after its last tensor", count_of(data_bytes - covered, "byte")));
  }
}

}  // namespace

SafetensorsFile::SafetensorsFile(fs::path path) : file_(std::move(path), File::Mode::kRead) {
  const std::string text = read_header(file_);
  const Json header = Json::parse(text, file_.path().string() + " (header)", kDamaged);
  for (const std::string& name : header.keys()) {
    if (name != "__metadata__") tensors_.push_back(parse_tensor(name, header[name]));
  }
  // An empty tensor shares its offset with the next one and has to come first.
  std::ranges::stable_sort(tensors_, {}, [](const StoredTensor& t) { return std::pair(t.offset, t.bytes); });

  const int64_t data_start = kLengthBytes + std::ssize(text);
  check_coverage(tensors_, header, file_.size() - data_start);
  for (StoredTensor& tensor : tensors_) tensor.offset += data_start;
}

void SafetensorsFile::read(const StoredTensor& tensor, int64_t first_element, int64_t count, void* to) const {
  expect(first_element >= 0 && count >= 0 && count <= tensor.elements - first_element, "a read stays in its tensor");
  if (count == 0) return;
  expect(tensor.bytes % tensor.elements == 0, "the elements that are read are whole bytes");
  const int64_t element_bytes = tensor.bytes / tensor.elements;
  file_.read_at(tensor.offset + first_element * element_bytes, to, count * element_bytes);
}

}  // namespace trireme
