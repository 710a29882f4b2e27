// Data and models from S3, and data from the Hub, by way of the caches.

#include "store/remote_files.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>

#include "hub_fixture.h"
#include "store/digest.h"
#include "store/glob.h"
#include "store/hub/name.h"
#include "store/url.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<RemoteFile> fetch(const std::string& source, const OnDownload& on_download = {}) {
  return fetch_remote_files(
      source, [](std::string_view name) { return name.ends_with(".jsonl"); }, on_download);
}

// The contents of the files, one after another.
std::string text_of(const std::string& source) {
  std::string text;
  for (const RemoteFile& file : fetch(source)) text += read_file(file.path);
  return text;
}

std::string query_value(const Request& request, const std::string& name) {
  const size_t start = request.target.find(name + "=");
  if (start == std::string::npos) return {};
  const std::string rest = request.target.substr(start + name.size() + 1);
  return percent_decode(rest.substr(0, rest.find('&')));
}

TEST(Globs, StopAtSlashesUnlessDoubled) {
  const auto matching = [](const char* pattern) {
    std::vector<std::string> names = {"a.csv",   "d/.a.csv",  "d/.git/a.csv", "d/a.csv",
                                      "d/b.txt", "d/e/a.csv", "d/e/f/c.csv"};
    std::erase_if(names, [&](const std::string& name) { return !Glob(pattern).matches(name); });
    return names;
  };
  EXPECT_THAT(matching("d/*.csv"), ElementsAre("d/a.csv"));
  EXPECT_THAT(matching("*/[!a].t?t"), ElementsAre("d/b.txt"));
  EXPECT_THAT(matching("**/a.csv"), ElementsAre("a.csv", "d/a.csv", "d/e/a.csv"));
  EXPECT_THAT(matching("d/**.csv"), ElementsAre("d/a.csv", "d/e/a.csv", "d/e/f/c.csv"));
  EXPECT_THAT(matching("d/e/**"), ElementsAre("d/e/a.csv", "d/e/f/c.csv"));
  EXPECT_EQ(Glob("d/a*.csv").depth(), Depth::kOneLevel);
  EXPECT_EQ(Glob("d/*/a.csv").depth(), Depth::kAnyDepth);
}

TEST(Listings, TheFirstVersionIsStillRead) {
  EXPECT_EQ(load_listing(golden("listing_v1.json")),
            (Listing{{"data/a \"b\".jsonl", 12, "49f68a5c-2"}, {"data/é", 0, ""}}));
  const TempFolder folder;
  EXPECT_FALSE(load_listing(folder.write("newer", R"({"version": 2, "files": []})")));
  EXPECT_FALSE(load_listing(folder.write("cut", R"({"version": 1, "fi)")));
}

class S3Files : public HubTest {
 protected:
  Reply bucket_reply(const Request& request) {
    const auto etag = [](const std::string& contents) { return '"' + sha256_hex(contents) + '"'; };
    if (request.target.starts_with("/bucket?")) {
      std::string entries;
      for (const auto& [key, contents] : objects) {
        if (!key.starts_with(query_value(request, "prefix"))) continue;
        entries += fmt::format("<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag></Contents>", key, contents.size(),
                               etag(contents));
      }
      return {.body = "<ListBucketResult>" + entries + "</ListBucketResult>"};
    }
    const auto found = objects.find(percent_decode(request.target.substr(std::string_view("/bucket/").size())));
    if (found == objects.end()) return {.status = 404, .body = "<Error><Code>NoSuchKey</Code></Error>"};
    const std::string& range = request.headers.at("range");
    const size_t first = std::stoul(range.substr(range.find('=') + 1));
    const size_t last = std::stoul(range.substr(range.find('-') + 1));
    return {.status = 206,
            .headers = {{"ETag", etag(found->second)},
                        {"Content-Range", fmt::format("bytes {}-{}/{}", first, last, found->second.size())}},
            .body = found->second.substr(first, last + 1 - first)};
  }

  void tamper(const std::function<void(const Request&, Reply&)>& change) {
    server.set_handler([this, change](const Request& request) {
      Reply reply = bucket_reply(request);
      change(request, reply);
      return reply;
    });
  }

  const Reply denied{.status = 403, .body = "<Error><Code>AccessDenied</Code></Error>"};
  Files objects = {{"data/a.jsonl", "aaaa"}, {"data/b[1].jsonl", "bbbb"}, {"data/README", "text"}, {"docs/x.md", "x"}};
  MockServer server{[this](const Request& request) { return bucket_reply(request); }};
  S3Environment environment{server.url()};
  ScopedVariable attempts{"AWS_MAX_ATTEMPTS", "1"};
};

TEST_F(S3Files, AFileIsDownloadedOnceAndAgainWhenItChanges) {
  const RemoteFile first = fetch("s3://bucket/data/b[1].jsonl").at(0);
  EXPECT_EQ(first.url, "s3://bucket/data/b[1].jsonl");
  EXPECT_EQ(first.path.filename(), "b[1].jsonl");
  EXPECT_EQ(text_of("s3://bucket/data/"), "aaaabbbb");
  server.take_requests();
  EXPECT_EQ(text_of("s3://bucket/data/"), "aaaabbbb");
  EXPECT_EQ(server.take_requests().size(), 1);

  objects["data/b[1].jsonl"] = "BBBB";
  EXPECT_EQ(text_of("s3://bucket/data"), "aaaaBBBB");
  EXPECT_EQ(read_file(first.path), "bbbb") << "another job may be reading it";
}

TEST_F(S3Files, WhatNamesNothingIsExplained) {
  EXPECT_TRUE(refuses([] { fetch("s3://bucket/data/*.csv"); }, {"s3://bucket/data/*.csv", "no file"}));
  EXPECT_TRUE(refuses([] { fetch("s3://bucket/docs"); }, {"s3://bucket/docs", "no data file, only x.md"}));
  tamper([&](const Request& request, Reply& reply) {
    if (request.headers.contains("range")) reply = denied;
  });
  EXPECT_TRUE(refuses([] { fetch("s3://bucket/data/README"); }, {"s3://bucket/data/README", "s3:GetObject"}));
  tamper([&](const Request&, Reply& reply) { reply = denied; });
  EXPECT_TRUE(refuses([] { fetch("s3://bucket/data/a.jsonl"); }, {"s3:GetObject"}));
  EXPECT_TRUE(refuses([] { fetch("s3://bucket/data"); }, {"s3:ListBucket"}));
}

TEST_F(S3Files, NeedsOnlyTheRightsThatItMust) {
  tamper([&](const Request& request, Reply& reply) {
    if (!request.headers.contains("range")) reply = denied;
  });
  EXPECT_EQ(text_of("s3://bucket/data/a.jsonl"), "aaaa");
  tamper([&](const Request&, Reply& reply) {
    if (reply.status == 404) reply = denied;
  });
  EXPECT_EQ(text_of("s3://bucket/data"), "aaaabbbb");
  objects["data/c.jsonl"] = "cc";
  EXPECT_EQ(text_of("s3://bucket/data"), "aaaabbbbcc");
}

TEST_F(S3Files, TheCacheStandsInWithoutCredentialsOrANetwork) {
  const auto all = [] {
    return text_of("s3://bucket/data/README") + text_of("s3://bucket/data") + text_of("s3://bucket/*/a*");
  };
  EXPECT_EQ(all(), "textaaaabbbbaaaa");
  tamper([&](const Request&, Reply& reply) { reply = denied; });
  EXPECT_EQ(all(), "textaaaabbbbaaaa");
  EXPECT_TRUE(mentions(warnings, {"AccessDenied", "using the cached copy"}));
  server.stop();
  EXPECT_EQ(all(), "textaaaabbbbaaaa");
  EXPECT_TRUE(
      fails(ExitStatus::kFault, [] { fetch("s3://bucket/docs/x.md"); }, {"s3://bucket/docs/x.md", "trireme prepare"}));
}

TEST_F(S3Files, ALaterRunResumesADownload) {
  tamper([](const Request&, Reply& reply) {
    if (reply.body == "aaaa") reply.cut_after = 3;
  });
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { fetch("s3://bucket/data/a.jsonl"); }, {"s3://bucket/data/a.jsonl"}));
  std::vector<int64_t> progress;
  const auto files =
      fetch("s3://bucket/data/a.jsonl", [&](const DownloadProgress& now) { progress.push_back(now.done); });
  EXPECT_EQ(read_file(files.at(0).path), "aaaa");
  EXPECT_THAT(progress, ElementsAre(3, 4));
}

TEST_F(S3Files, RanksShareOneDownload) {
  std::vector<std::future<std::string>> ranks(4);
  for (auto& rank : ranks) rank = std::async(std::launch::async, text_of, "s3://bucket/data/");
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), "aaaabbbb");
  EXPECT_EQ(std::ranges::count_if(server.take_requests(), [](const Request& r) { return r.headers.contains("range"); }),
            2);
}

TEST_F(S3Files, KeysCannotLeadOutOfTheCache) {
  objects = {{"data/../../../../../up.jsonl", "up"},
             {"model/model.safetensors.index.json", R"({"weight_map": {"a": "../x"}})"},
             {"model/../x", "x"}};
  const fs::path path = fetch("s3://bucket/data/").at(0).path;
  EXPECT_EQ(fs::canonical(path).parent_path().parent_path(), fs::canonical(environment.home / "cache/s3/bucket/files"));
  EXPECT_TRUE(refuses([] { source("s3://bucket/model").fetch_weights(); }, {"not a file inside"}));
}

TEST_F(S3Files, AModelIsAFolderOfTheFilesThatWereAskedFor) {
  objects = {{"model/config.json", "{}"},
             {"model/model.safetensors.index.json", R"({"weight_map": {"a": "w/1.safetensors"}})"},
             {"model/w/1.safetensors", "one"},
             {"model/optimizer.pt", "unused"},
             {"old/pytorch_model.bin", "pickle"}};
  ModelSource model = source("s3://bucket/model");
  EXPECT_TRUE(server.take_requests().empty());
  const fs::path folder = model.fetch_weights();
  EXPECT_EQ(read_file(folder / "w/1.safetensors"), "one");
  EXPECT_EQ(model.require("config.json"), folder / "config.json");
  EXPECT_FALSE(model.find("tokenizer.json"));
  EXPECT_FALSE(fs::exists(folder / "optimizer.pt"));

  objects["model/config.json"] = "[]";
  ModelSource edited = source("s3://bucket/model/");
  EXPECT_EQ(read_file(edited.require("config.json")) + read_file(folder / "config.json"), "[]{}");
  server.take_requests();
  EXPECT_EQ(read_file(edited.fetch_weights() / "w/1.safetensors"), "one");
  EXPECT_TRUE(server.take_requests().empty());

  EXPECT_TRUE(
      refuses([] { source("s3://bucket/old").fetch_weights(); }, {"s3://bucket/old", "pickle", "save_pretrained"}));
  EXPECT_TRUE(
      refuses([] { source("s3://bucket/mode").require("config.json"); }, {"s3://bucket/mode/", "nothing under"}));
  server.stop();
  EXPECT_EQ(read_file(source("s3://bucket/model").require("config.json")), "[]");
}

TEST(DatasetUrls, SplitIntoRepositoryRevisionAndPath) {
  const auto parts = [](const std::string& rest) {
    const DatasetUrl url = DatasetUrl::parse("hf://datasets/" + rest);
    return fmt::format("{} {} {}", url.name.repository, url.name.revision, url.path);
  };
  EXPECT_EQ(parts("o/n"), "o/n main ");
  EXPECT_EQ(parts("o/n/a@b/*.csv"), "o/n main a@b/*.csv");
  EXPECT_EQ(parts("o/n@v1.0/a/"), "o/n v1.0 a/");
  EXPECT_EQ(parts("o/n@dev%2Fx/a"), "o/n dev/x a");
  EXPECT_EQ(parts("o/n@refs/convert/parquet/a/b"), "o/n refs/convert/parquet a/b");
  EXPECT_EQ(parts("o/n@refs/pr/7"), "o/n refs/pr/7 ");
  for (const char* url : {"hf://o/n/a", "hf://datasets/n", "hf://datasets/o/n@/a", "hf://datasets/o/n/../a",
                          "hf://datasets/o/n@%2E%2E/a"}) {
    EXPECT_TRUE(refuses([&] { fetch(url); }, {url, "hf://datasets/owner/name/path"}));
  }
}

// The Hub also has a data set, owner/data, whose lists have one entry a page.
class HubDatasets : public HubTest {
 protected:
  HubDatasets() {
    publish(kFirstCommit, files);
    hub.set_handler([this](Request request) {
      if (request.target.starts_with("/api/")) return tree_reply(request);
      constexpr std::string_view kPrefix = "/datasets/owner/data/";
      request.target =
          request.target.starts_with(kPrefix) ? "/owner/model/" + request.target.substr(kPrefix.size()) : "/";
      return hub_reply(request);
    });
  }

  Reply tree_reply(const Request& request) const {
    const std::string path = request.target.substr(0, request.target.find('?'));
    const std::string below =
        percent_decode(path.substr(std::string_view("/api/datasets/owner/data/tree/").size() + 40));
    const std::string folder = below.empty() ? "" : below.substr(1) + "/";
    const std::string recursive = query_value(request, "recursive");
    std::vector<std::string> entries = {
        fmt::format(R"({{"type": "directory", "oid": "1", "size": 0, "path": "{}d.jsonl"}})", folder)};
    for (const auto& [name, contents] : files) {
      if (!name.starts_with(folder) || (recursive != "true" && name.find('/', folder.size()) != std::string::npos)) {
        continue;
      }
      entries.push_back(
          fmt::format(R"({{"type": "file", "oid": "2", "size": {}, "path": "{}"}})", contents.size(), name));
    }
    if (entries.size() == 1) return {.status = 404, .headers = {{"X-Error-Code", "EntryNotFound"}}};
    const size_t page = std::stoul("0" + query_value(request, "cursor"));
    Reply reply{.body = "[" + entries.at(page) + "]"};
    if (page + 1 < entries.size()) {
      reply.headers["Link"] =
          fmt::format("<{}{}?recursive={}&cursor={}>; rel=\"next\"", storage.url(), path, recursive, page + 1);
    }
    return reply;
  }

  Files files = {{"README.md", "card"},
                 {"main/test.jsonl", "test "},
                 {"main/train/0.jsonl", "zero "},
                 {"main/train/1.jsonl", "one "}};
};

TEST_F(HubDatasets, FilesFoldersAndGlobsAreFetchedAndThenWorkOffline) {
  const auto check = [] {
    EXPECT_EQ(text_of("hf://datasets/owner/data/main/test.jsonl"), "test ");
    EXPECT_EQ(text_of("hf://datasets/owner/data/main/train"), "zero one ");
    EXPECT_EQ(text_of("hf://datasets/owner/data/main/t*"), "test ");
    EXPECT_EQ(text_of("hf://datasets/owner/data/**/[1-9].jsonl"), "one ");
    EXPECT_EQ(text_of("hf://datasets/owner/data"), "test zero one ");
  };
  set("HF_TOKEN", "hf_secret");
  check();
  EXPECT_TRUE(storage.take_requests().empty()) << "the next page is asked of the endpoint, wherever its link leads";
  const RemoteFile file = fetch("hf://datasets/owner/data@" + kFirstCommit + "/main/").at(0);
  EXPECT_EQ(file.url, "hf://datasets/owner/data@" + kFirstCommit + "/main/test.jsonl");
  EXPECT_EQ(file.path, home / "hub/datasets--owner--data/snapshots" / kFirstCommit / "main/test.jsonl");

  hub.stop();
  check();
  EXPECT_THAT(warnings, HasSubstr("using the cached commit"));
  set("HF_HUB_OFFLINE", "1");
  check();
  EXPECT_TRUE(
      refuses([] { fetch("hf://datasets/owner/data/README.md"); }, {"README.md", "HF_HUB_OFFLINE", "trireme prepare"}));
}

TEST_F(HubDatasets, ANewCommitIsListedAfresh) {
  EXPECT_EQ(text_of("hf://datasets/owner/data/main/train/"), "zero one ");
  files["main/train/2.jsonl"] = "two ";
  publish(kSecondCommit, files);
  EXPECT_EQ(text_of("hf://datasets/owner/data/main/train/"), "zero one two ");
}

TEST_F(HubDatasets, MistakesAreNamed) {
  EXPECT_TRUE(refuses([] { fetch("hf://datasets/owner/data/absent"); }, {"owner/data/absent", "no file"}));
  EXPECT_TRUE(
      refuses([] { fetch("hf://datasets/owner/data@v9/main"); }, {"no revision \"v9\"", "/datasets/owner/data"}));
  EXPECT_TRUE(refuses([] { fetch("hf://datasets/owner/other"); }, {"hf://datasets/owner/other", "private data set"}));
  files["main/../../up.jsonl"] = "up";
  EXPECT_TRUE(refuses([] { fetch("hf://datasets/owner/data/main"); }, {"up.jsonl", "not a file inside"}));
}

}  // namespace
}  // namespace trireme::test
