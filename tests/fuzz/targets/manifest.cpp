#include "train/checkpoint/manifest.h"

#include <functional>
#include <numeric>

#include "fuzz/targets.h"
#include "store/words.h"

namespace trireme::fuzz {
namespace {

void check_slice(const Manifest& manifest, const Manifest::LogicalTensor& tensor, const Manifest::Slice& slice) {
  const int64_t elements = std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  expect(slice.offset >= 0 && slice.offset + slice.count * size_of(tensor.dtype) <= manifest.parts.at(slice.part).bytes,
         "a slice lies in its file");
  for (const int64_t at : {int64_t{0}, slice.count - 1}) {
    slice.window.for_each_run(at, at + 1, [&](int64_t, int64_t logical, int64_t) {
      expect(logical >= 0 && logical < elements, "a slice lies in its tensor");
    });
  }
}

// The checksum follows the last member, in place of the closing brace.
std::string file_of(const Input& input) {
  const std::string object = input["manifest"];
  return input.find("file").value_or(sealed(object.substr(0, object.rfind('}'))));
}

}  // namespace

void manifest(const Input& input) {
  const Manifest parsed = parse_manifest(file_of(input), "manifest.json");
  for (const Manifest::Part& part : parsed.parts) {
    expect(stays_inside_folder(part.name), "a file lies in its checkpoint");
  }
  for (const auto& [name, tensor] : parsed.tensors) {
    for (const Manifest::Slice& slice : tensor.slices) check_slice(parsed, tensor, slice);
  }
  const std::string text = parsed.text();
  try {
    expect(parse_manifest(text, "manifest.json").text() == text, "a manifest reads back as it was written");
  } catch (const InputError&) {
    expect(false, "a manifest that was written is accepted");
  }
}

}  // namespace trireme::fuzz
