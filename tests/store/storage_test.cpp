// What every Storage promises, on a disk and on a real S3 server.

#include "store/storage.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <random>

#include "store/remote_files.h"
#include "store/s3/client.h"
#include "store/s3/s3_storage.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kPart = 5 << 20;  // the least that S3 allows

std::string noise(int64_t bytes, int seed) {
  std::vector<uint64_t> words(bytes / 8 + 1);
  std::ranges::generate(words, std::mt19937_64(seed));
  return {reinterpret_cast<const char*>(words.data()), static_cast<size_t>(bytes)};
}

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string read_range(const Storage& storage, std::string_view name, int64_t offset, int64_t count) {
  std::string text(count, '\0');
  storage.read(name, offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::vector<std::string> contents(const Storage& storage, std::string_view folder) {
  std::vector<std::string> files;
  for (const StoredFile& file : storage.list(folder)) files.push_back(file.name + "=" + storage.read_all(file));
  return files;
}

void check_listing_and_removal(Storage& storage) {
  EXPECT_THAT(storage.list(""), IsEmpty());
  for (const char* name : {"a/b/2", "a/1", "ab/3", "a.txt", "a/b/1"}) storage.write(name, "old");
  storage.write("a/1", "new!");
  storage.write("a/empty", "");
  EXPECT_THAT(contents(storage, ""),
              ElementsAre("a.txt=old", "a/1=new!", "a/b/1=old", "a/b/2=old", "a/empty=", "ab/3=old"));
  EXPECT_THAT(contents(storage, "a/b"), ElementsAre("a/b/1=old", "a/b/2=old"));
  EXPECT_THAT(storage.list("absent"), IsEmpty());

  storage.remove("a.txt");
  storage.remove("a.txt");
  storage.remove_folder("a");
  storage.remove_folder("absent");
  EXPECT_THAT(contents(storage, ""), ElementsAre("ab/3=old"));
  storage.remove_folder("ab");
}

void check_odd_names(Storage& storage) {
  for (const std::string name : {"a b+c", "100%20%", "é/日本語", "?a=b&c#d", "<&\"'>", "a:b;c,d@e$f!(g)*[h]~"}) {
    storage.write("odd +%/" + name, name);
    EXPECT_THAT(contents(storage, "odd +%"), ElementsAre(fmt::format("odd +%/{0}={0}", name)));
    storage.remove_folder("odd +%");
  }
  EXPECT_THAT(storage.list(""), IsEmpty());
}

void check_ranges(Storage& storage) {
  storage.write("digits", "0123456789");
  EXPECT_EQ(read_range(storage, "digits", 3, 4), "3456");
  EXPECT_EQ(read_range(storage, "digits", 9, 1), "9");
  const std::string place = storage.location("digits");
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { read_range(storage, "digits", 8, 3); }, {place, "ends before byte 11"}));
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { read_range(storage, "digits", 10, 2); }, {place, "ends before byte 12"}));
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { read_range(storage, "absent", 0, 1); }, {storage.location("absent")}));
  storage.remove("digits");
}

void check_large_files(Storage& storage) {
  const std::string large = noise(2 * kPart + 3, 1);
  storage.write("large", "earlier");
  storage.create("large", std::ssize(large))->append(bytes_of(large));
  EXPECT_THAT(contents(storage, ""), ElementsAre("large=earlier")) << "an upload that is dropped leaves nothing";

  const std::unique_ptr<Upload> upload = storage.create("large", std::ssize(large));
  constexpr size_t kPiece = 3'000'001;
  for (size_t at = 0; at < large.size(); at += kPiece) upload->append(bytes_of(large.substr(at, kPiece)));
  EXPECT_EQ(read_range(storage, "large", 0, 7), "earlier");
  upload->finish();
  EXPECT_TRUE(storage.read_all(storage.list("").at(0)) == large);

  std::vector<std::future<bool>> readers;
  for (const int64_t at : {int64_t{0}, kPart - 500, 2 * kPart - 997}) {
    readers.push_back(std::async(std::launch::async,
                                 [&, at] { return read_range(storage, "large", at, 1000) == large.substr(at, 1000); }));
  }
  for (std::future<bool>& reader : readers) EXPECT_TRUE(reader.get());
  storage.remove("large");
}

void check_contract(Storage& storage) {
  check_listing_and_removal(storage);
  check_odd_names(storage);
  check_ranges(storage);
  check_large_files(storage);
}

TEST(DiskStorage, KeepsTheContract) {
  const TempFolder folder;
  const std::unique_ptr<Storage> storage = open_storage(folder / "new/root/");
  EXPECT_EQ(storage->location(""), folder / "new/root");
  EXPECT_FALSE(fs::exists(folder / "new"));
  check_contract(*storage);
}

TEST(DiskStorage, NamesWhatItCannotWrite) {
  const TempFolder folder;
  const std::unique_ptr<Storage> storage = open_storage(folder.write("file", ""));
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { storage->write("a/b", "x"); }, {"file/a", "cannot create the folder"}));
}

// With small parts and short pauses.
std::unique_ptr<Storage> open_s3(std::string_view url, int attempts = 8) {
  S3Settings settings = S3Settings::from_environment();
  settings.part_bytes = kPart;
  settings.attempts = attempts;
  settings.first_pause = Milliseconds(20);
  return make_s3_storage(url, settings);
}

bool has_unfinished_uploads() {
  S3Client client(S3Settings::from_environment(), "bucket");
  const S3Answer answer = client.require({.method = HttpRequest::Method::kGet, .query = {{"uploads", ""}}});
  return answer.http.body.find("<Upload>") != std::string::npos;
}

// In one folder: SeaweedFS 4.09 gives a wrong token for a page that ends in a nested one.
void check_paging() {
  S3Settings settings = S3Settings::from_environment();
  settings.keys_per_page = 2;
  const std::unique_ptr<Storage> storage = make_s3_storage("s3://bucket/pages", settings);
  for (const char* name : {"a", "b +&", "c", "d%é", "e"}) storage->write(name, "x");
  EXPECT_THAT(contents(*storage, ""), ElementsAre("a=x", "b +&=x", "c=x", "d%é=x", "e=x"));
}

void check_remote_files(Storage& storage) {
  for (const char* name : {"data/a.jsonl", "data/b c.jsonl", "data/more/d.jsonl", "data/notes.md", "database"}) {
    storage.write(name, name);
  }
  storage.write("empty.jsonl", "");
  const auto fetch = [&](std::string_view name) {
    std::vector<std::string> found;
    const FileFilter is_data = [](std::string_view file) { return file.ends_with(".jsonl"); };
    for (const RemoteFile& file : fetch_remote_files(storage.location(name), is_data, {})) {
      found.push_back(read_file(file.path));
    }
    return found;
  };
  EXPECT_THAT(fetch("data"), ElementsAre("data/a.jsonl", "data/b c.jsonl", "data/more/d.jsonl"));
  EXPECT_THAT(fetch("data/*.jsonl"), ElementsAre("data/a.jsonl", "data/b c.jsonl"));
  EXPECT_THAT(fetch("data/notes.md"), ElementsAre("data/notes.md"));
  EXPECT_THAT(fetch("empty.jsonl"), ElementsAre(""));
  storage.write("data/notes.md", "DATA/NOTES.MD");
  EXPECT_THAT(fetch("data/notes.md"), ElementsAre("DATA/NOTES.MD"));
  EXPECT_TRUE(refuses([&] { fetch("dat"); }, {storage.location("dat"), "no file"}));
}

void check_authentication(S3Environment& environment) {
  open_s3("s3://public")->write("open", "to all");
  EXPECT_TRUE(refuses([] { open_s3("s3://absent/run")->list(""); }, {"s3://absent/run/", "NoSuchBucket"}));
  environment.set("AWS_SECRET_ACCESS_KEY", "wrong");
  EXPECT_TRUE(refuses([] { open_s3("s3://bucket")->write("a", "b"); },
                      {"s3://bucket/a", "SignatureDoesNotMatch", "AWS_ACCESS_KEY_ID"}));
  environment.forget_keys();
  EXPECT_THAT(contents(*open_s3("s3://public"), ""), ElementsAre("open=to all"));
  EXPECT_TRUE(refuses([] { open_s3("s3://bucket")->list(""); }, {"AccessDenied", "no credentials were found"}));
  environment.home.write("credentials", fmt::format("[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n",
                                                    S3Environment::kKeyId, S3Environment::kSecret));
  EXPECT_FALSE(open_s3("s3://bucket")->list("").empty());
}

void check_freeze(S3Server& server) {
  const ScopedVariable timeout("TRIREME_S3_TIMEOUT", "0.1");
  const std::unique_ptr<Storage> storage = open_s3("s3://bucket/frozen", 1);
  server.freeze();
  // Larger than the socket's buffers, so the client is stuck in the middle of sending.
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { storage->write("a", noise(kPart, 2)); },
                    {"s3://bucket/frozen/a", "nothing arrived for 0.1s"}));
  server.thaw();
}

// Two uploads are under way when the server dies. One waits for it, and one gives up.
void check_crash(S3Server& server) {
  const std::unique_ptr<Storage> patient = open_s3("s3://bucket/crash", 100);
  const std::unique_ptr<Storage> hasty = open_s3("s3://bucket/crash", 2);
  patient->write("lost", "earlier");
  const std::string large = noise(2 * kPart + 2, 3);
  const std::string_view first_half = std::string_view(large).substr(0, kPart + 1);
  const std::string_view second_half = std::string_view(large).substr(kPart + 1);
  const std::unique_ptr<Upload> saved = patient->create("saved", std::ssize(large));
  std::unique_ptr<Upload> lost = hasty->create("lost", std::ssize(large));
  saved->append(bytes_of(first_half));
  lost->append(bytes_of(first_half));

  server.kill();
  std::future<void> saving = std::async(std::launch::async, [&] {
    saved->append(bytes_of(second_half));
    saved->finish();
  });
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { lost->append(bytes_of(second_half)); },
                    {"s3://bucket/crash/lost", "cannot write", "AWS_MAX_ATTEMPTS"}));
  lost.reset();
  server.start();
  saving.get();

  const std::vector<StoredFile> files = patient->list("");
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(patient->read_all(files[0]), "earlier");
  EXPECT_TRUE(patient->read_all(files[1]) == large);
  EXPECT_TRUE(has_unfinished_uploads());
  patient->remove_folder("");
  EXPECT_FALSE(has_unfinished_uploads());
}

TEST(S3Storage, KeepsTheContractOnARealServerThatFreezesAndDies) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  S3Server server;
  open_s3("s3://bucket")->write("runs/one-more", "beside the prefix");
  const std::unique_ptr<Storage> storage = open_s3("s3://bucket/runs/one/");
  EXPECT_EQ(storage->location(""), "s3://bucket/runs/one");
  check_contract(*storage);
  EXPECT_FALSE(has_unfinished_uploads());
  check_paging();
  check_remote_files(*storage);
  check_freeze(server);
  check_crash(server);
  check_authentication(server.environment());
}

}  // namespace
}  // namespace trireme::test
