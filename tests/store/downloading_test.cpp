// Downloads into a cache whose locks do not reach.

#include "store/downloading.h"

#include "base/process.h"
#include "store/url.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

class Downloading : public ::testing::Test {
 protected:
  fs::path partial_of(const ProcessId& owner, const std::string& start) {
    return folder.write("blob.trireme-" + percent_encode(owner.text()) + ".incomplete", start);
  }
  // Returns what it found in its partial file.
  std::string download(const std::function<void(const fs::path&)>& meanwhile = [](const fs::path&) {}) {
    std::string found;
    download_alone(target, target, std::ssize(contents), [&](const fs::path& partial) {
      File file(partial, File::Mode::kAppend);
      found = read_file(partial);
      meanwhile(partial);
      file.write(contents.substr(found.size()));
      read_file(partial);
    });
    return found;
  }
  int64_t files() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  TempFolder folder;
  const fs::path target = folder / "blob";
  const std::string contents = "abcdef";
};

TEST_F(Downloading, NeverSharesAFileWithAnotherHost) {
  const fs::path theirs = partial_of({"another-boot", 7, 7}, "abc");
  EXPECT_EQ(download([&](const fs::path&) { File(theirs, File::Mode::kAppend).write("de"); }), "");
  EXPECT_EQ(read_file(target), contents);
  EXPECT_EQ(files(), 1);
}

TEST_F(Downloading, ResumesWhatAKilledProcessLeft) {
  ProcessId gone = ProcessId::of_self();
  --gone.started;
  partial_of(gone, "abcd");
  folder.write("blob.incomplete", "a");
  EXPECT_EQ(download(), "abcd");
  EXPECT_EQ(read_file(target), contents);
  EXPECT_EQ(files(), 1);
}

TEST_F(Downloading, TakesTheFileOfAHostThatWasQuicker) {
  const fs::path theirs = folder.write("blob.x.incomplete", contents);  // huggingface_hub's, which stays
  download([&](const fs::path& own) {
    fs::create_hard_link(theirs, target);
    fs::remove(own);
  });
  EXPECT_TRUE(fs::equivalent(theirs, target));
}

}  // namespace
}  // namespace trireme::test
