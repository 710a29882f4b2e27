#include <atomic>

#include "hub_fixture.h"

namespace trireme::test {
namespace {

class HubDownload : public HubTest {
 protected:
  static std::string weights() { return read_file(source().require("model.safetensors")); }

  ::testing::AssertionResult gives_up(std::initializer_list<std::string_view> parts) const {
    const auto result = fails(ExitStatus::kFault, weights, parts);
    EXPECT_FALSE(fs::exists(cached("blobs/" + kWeightsEtag)));
    return result;
  }

  std::atomic<int> replies = 0;
};

TEST_F(HubDownload, ReportsProgressAndEndsOnTheTotalOnce) {
  std::vector<int64_t> done;
  const OnDownload record = [&](const DownloadProgress& progress) {
    EXPECT_EQ(progress.file, "model.safetensors");
    EXPECT_EQ(progress.total, 26);
    done.push_back(progress.done);
  };
  source("owner/model", record).fetch_weights();
  source("owner/model", record).fetch_weights();
  ASSERT_GE(done.size(), 2);
  EXPECT_EQ(done.front(), 0);
  EXPECT_LT(done[done.size() - 2], 26);
  EXPECT_EQ(done.back(), 26);
}

TEST_F(HubDownload, WhatTheProgressCallbackThrowsReachesTheCaller) {
  tamper_with_storage([](Reply& reply) {
    std::this_thread::sleep_for(Milliseconds(60));
    reply.cut_after = 10;
  });
  const OnDownload interrupt = [](const DownloadProgress& progress) {
    if (progress.done > 0) throw RunError("", "interrupted", "run again");
  };
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { source("owner/model", interrupt).fetch_weights(); }, {"interrupted"}));
  EXPECT_EQ(read_file(partial_weights()), kWeights.substr(0, 10));
}

TEST_F(HubDownload, AnEmptyFileIsAFile) {
  publish(kSecondCommit, {{"empty.txt", ""}});
  EXPECT_EQ(read_file(source().require("empty.txt")), "");
}

TEST_F(HubDownload, OutlastsAnyNumberOfCutsThatMakeProgress) {
  tamper_with_storage([](Reply& reply) { reply.cut_after = 2; });
  EXPECT_EQ(weights(), kWeights);
  const std::vector<Request> requests = storage.take_requests();
  ASSERT_EQ(requests.size(), 13);
  EXPECT_EQ(requests.back().headers.at("Range"), "bytes=24-");
}

TEST_F(HubDownload, ResumesAfterAStall) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "0.3");
  tamper_with_storage([&](Reply& reply) {
    if (replies++ > 0) return;
    reply.cut_after = 10;
    reply.stall = true;
  });
  EXPECT_EQ(weights(), kWeights);
  EXPECT_TRUE(mentions(warnings, {"stopped at 10 B of 26 B", "nothing arrived for 0.3s"}));
}

TEST_F(HubDownload, GivesUpButKeepsItsBytesForTheNextRun) {
  tamper_with_storage([&](Reply& reply) {
    reply.cut_after = 10;
    if (replies++ > 0) reply = {.status = 503, .body = "an error page"};
  });
  EXPECT_TRUE(gives_up({"model.safetensors", "503", "run again"}));
  EXPECT_EQ(storage.take_requests().size(), settings().attempts);

  tamper_with_storage([](Reply&) {});
  EXPECT_EQ(weights(), kWeights);
  EXPECT_EQ(storage.take_requests().at(0).headers.at("Range"), "bytes=10-");
  EXPECT_FALSE(fs::exists(partial_weights()));
}

TEST_F(HubDownload, RecoversFromAnyPartialFile) {
  for (const std::string& partial : {std::string("stale"), std::string(26, 'x'), kWeights + "more", kWeights}) {
    fs::remove_all(cached(""));
    home.write(partial_weights(), partial);
    EXPECT_EQ(weights(), kWeights);
  }
}

TEST_F(HubDownload, CopesWithServersThatMishandleRanges) {
  const std::vector<Reply> answers = {{.body = kWeights},
                                      {.status = 416},
                                      {.status = 206, .headers = {{"Content-Range", "bytes 1-2/26"}}, .body = "bc"}};
  for (const Reply& answer : answers) {
    fs::remove_all(cached(""));
    home.write(partial_weights(), "abc");
    tamper_with_storage([answer](Reply& reply) {
      if (reply.status == 206) reply = answer;
    });
    EXPECT_EQ(weights(), kWeights);
  }
}

TEST_F(HubDownload, GetsANewLinkWhenOneExpires) {
  tamper_with_storage([&](Reply& reply) {
    if (replies++ == 0) reply = {.status = 403};
  });
  EXPECT_EQ(weights(), kWeights);
}

TEST_F(HubDownload, RefusesWrongBytes) {
  tamper_with_storage([](Reply& reply) { reply.body[3] = '?'; });
  EXPECT_TRUE(gives_up({"model.safetensors", "checksum", kWeightsEtag}));
  tamper_with_storage([](Reply& reply) { reply.body += "extra"; });
  EXPECT_TRUE(gives_up({"more bytes than the file has"}));
  tamper_with_storage([](Reply& reply) { reply = {.body = "<html>"}; });
  EXPECT_TRUE(gives_up({"too few bytes"}));

  tamper_with_hub([](const Request&, Reply& reply) { reply.body[0] = '?'; });
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { source().find("config.json"); }, {"checksum", kConfigEtag}));
}

TEST_F(HubDownload, ChecksTheDiskFirst) {
  tamper_with_hub([](const Request&, Reply& reply) { reply.headers["X-Linked-Size"] = "4611686018427387904"; });
  EXPECT_TRUE(gives_up({"needs 4.00 EiB", "HF_HOME"}));
  EXPECT_TRUE(storage.take_requests().empty());
}

}  // namespace
}  // namespace trireme::test
