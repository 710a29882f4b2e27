#include "store/safetensors.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "support/fixtures.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;

std::string length_prefix(uint64_t length) { return {reinterpret_cast<const char*>(&length), sizeof length}; }

std::string file_with(const std::string& header, const std::string& data) {
  return length_prefix(header.size()) + header + data;
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
}

class Safetensors : public ::testing::Test {
 protected:
  SafetensorsFile open(const std::string& contents) const {
    return SafetensorsFile(folder.write("w.safetensors", contents));
  }

  ::testing::AssertionResult refuses_file(const std::string& contents, std::string_view problem) const {
    return refuses([&] { open(contents); }, {"w.safetensors", problem});
  }

  ::testing::AssertionResult refuses_entries(const std::string& entries, size_t data_bytes,
                                             std::string_view problem) const {
    return refuses_file(file_with("{" + entries + "}", std::string(data_bytes, 'x')), problem);
  }

  TempFolder folder;
};

TEST_F(Safetensors, ListsTensorsInTheOrderOfTheirBytes) {
  const SafetensorsFile file = open(
      file_with(fmt::format(R"({{"__metadata__":{{"format":"pt"}},{},{},{}}}  )", entry("a", "BF16", "[2,2]", "[8,16]"),
                            entry("empty", "F32", "[0,3]", "[8,8]"), entry("scalar", "I64", "[]", "[0,8]")),
                "........aabbccdd"));
  const std::vector<StoredTensor>& tensors = file.tensors();
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors[0].stored_dtype, "I64");
  EXPECT_FALSE(tensors[0].dtype);
  EXPECT_EQ(tensors[1].name, "empty");
  EXPECT_EQ(tensors[2].dtype, DType::kBF16);
  EXPECT_THAT(tensors[2].shape, ElementsAre(2, 2));

  std::string middle(4, '\0');
  file.read(tensors[2], 1, 2, middle.data());
  EXPECT_EQ(middle, "bbcc");
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { file.read(tensors[2], 3, 2, middle.data()); }, {"stays in its tensor"}));
}

TEST_F(Safetensors, ReadsPastFourGibibytes) {
  constexpr int64_t kElements = (int64_t{1} << 32) + 2;
  const std::string header = fmt::format(
      "{{{},{}}}", entry("large", "F16", fmt::format("[{}]", kElements), fmt::format("[0,{}]", 2 * kElements)),
      entry("after", "F32", "[1]", fmt::format("[{},{}]", 2 * kElements, 2 * kElements + 4)));
  const fs::path path = folder.write("w.safetensors", file_with(header, ""));
  fs::resize_file(path, fs::file_size(path) + 2 * kElements - 2);
  File(path, File::Mode::kAppend).write("zzlast");

  const SafetensorsFile file(path);
  std::string bytes(6, '\0');
  file.read(file.tensors()[0], kElements - 1, 1, bytes.data());
  file.read(file.tensors()[1], 0, 1, bytes.data() + 2);
  EXPECT_EQ(bytes, "zzlast");
}

TEST_F(Safetensors, RefusesAFileCutAtAnyByte) {
  const std::string whole = file_with("{" + entry("a", "F32", "[2]", "[0,8]") + "}", "12345678");
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_TRUE(refuses_file(whole.substr(0, size), "cut short"));
}

TEST_F(Safetensors, RecognisesOtherKindsOfFile) {
  EXPECT_TRUE(refuses_file("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"));
  EXPECT_TRUE(refuses_file("PK\x03\x04 and the rest of an archive", "torch.save"));
  EXPECT_TRUE(refuses_file("<!DOCTYPE html>", "is not safetensors"));
}

TEST_F(Safetensors, RefusesABrokenHeader) {
  EXPECT_TRUE(refuses_file(length_prefix(100'000'001) + "{}", "the limit is 100,000,000"));
  EXPECT_TRUE(refuses_file(length_prefix(UINT64_MAX) + "{}", "18446744073709551615"));
  EXPECT_TRUE(refuses_file(file_with("", ""), "not valid JSON"));
  EXPECT_TRUE(refuses_file(file_with("{\"a\":", ""), "not valid JSON"));
  EXPECT_TRUE(refuses_file(file_with("[]", ""), "expected an object"));
}

TEST_F(Safetensors, RefusesABrokenEntry) {
  EXPECT_TRUE(refuses_entries(R"("a":{"dtype":"F32"})", 0, "a.shape: missing"));
  EXPECT_TRUE(refuses_entries(entry("a", "F33", "[1]", "[0,4]"), 4, "a.dtype: unknown type \"F33\""));
  EXPECT_TRUE(refuses_entries(entry("a", "F32", "[-1,-1]", "[0,4]"), 4, "a.shape[0]: the extent -1 is negative"));
  EXPECT_TRUE(refuses_entries(entry("a", "F32", "[1.5]", "[0,6]"), 6, "a.shape[0]: expected a whole number"));
  EXPECT_TRUE(refuses_entries(entry("a", "F32", "[4294967296,4294967296]", "[0,0]"), 0, "overflows"));
  EXPECT_TRUE(refuses_entries(entry("a", "F32", "[4611686018427387904]", "[0,0]"), 0, "overflows"));
  EXPECT_TRUE(refuses_entries(entry("a", "F4", "[3]", "[0,1]"), 1, "whole bytes"));
  EXPECT_TRUE(refuses_entries(entry("a", "F32", "[3]", "[0,8]"), 8, "spans 8 bytes, but shape [3] of F32 needs 12"));
  for (const char* offsets : {"[4]", "[4,0]", "[-4,0]"}) {
    EXPECT_TRUE(refuses_entries(entry("a", "F32", "[1]", offsets), 4, "a.data_offsets: expected a start and an end"));
  }
}

TEST_F(Safetensors, RefusesTensorsThatDoNotCoverTheData) {
  const std::string first = entry("a", "F32", "[2]", "[0,8]");
  EXPECT_TRUE(refuses_entries(first + "," + entry("b", "F32", "[2]", "[4,12]"), 12, "b: its bytes overlap those of a"));
  EXPECT_TRUE(refuses_entries(first + "," + entry("b", "F32", "[1]", "[12,16]"), 16, "b: it follows a gap of 4 bytes"));
  EXPECT_TRUE(refuses_entries(first, 9, "1 byte after its last tensor"));
}

TEST_F(Safetensors, WritesTheFormatByteForByte) {
  SafetensorsWriter writer(folder / "w", {{"a\"", DType::kBF16, {1, 2}}, {"b", DType::kF32, {}}});
  const std::string data = "aabbcccc";
  writer.append(std::as_bytes(std::span(data)).first(5));
  writer.append(std::as_bytes(std::span(data)).subspan(5));
  writer.finish();
  const std::string header = fmt::format(R"({{"__metadata__":{{"format":"pt"}},{},{}}})",
                                         entry("a\\\"", "BF16", "[1,2]", "[0,4]"), entry("b", "F32", "[]", "[4,8]"));
  EXPECT_EQ(read_file(folder / "w"), file_with(fmt::format("{:<144}", header), data));
}

TEST_F(Safetensors, AnUnfinishedWriterChangesNothing) {
  const fs::path path = folder.write("w", "before");
  {
    SafetensorsWriter writer(path, {{"a", DType::kF32, {1}}});
    const std::array<std::byte, 3> bytes{};
    writer.append(bytes);
    EXPECT_TRUE(fails(ExitStatus::kFault, [&] { writer.append(bytes); }, {"no more bytes"}));
    EXPECT_TRUE(fails(ExitStatus::kFault, [&] { writer.finish(); }, {"all the tensors' bytes"}));
  }
  EXPECT_EQ(read_file(path), "before");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST_F(Safetensors, WritingOverALinkSparesItsTarget) {
  fs::create_symlink(folder.write("blob", "cached"), folder / "w");
  SafetensorsWriter(folder / "w", {}).finish();
  EXPECT_EQ(read_file(folder / "blob"), "cached");
  EXPECT_TRUE(SafetensorsFile(folder / "w").tensors().empty());
}

}  // namespace
}  // namespace trireme::test
