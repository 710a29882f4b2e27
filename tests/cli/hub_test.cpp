// Models and data sets by their names on the Hub, from a cache that the test fills.

#include "cli/long_run.h"
#include "store/hub/cache.h"

namespace trireme::test {
namespace {

class FromTheHub : public LongRun {
 protected:
  // Makes these files the commit that main names.
  void publish(const HubName& name, char digit, const std::map<std::string, std::string>& files) {
    const HubCache cache(HubSettings::from_environment(), name);
    const std::string commit(40, digit);
    Listing listing;
    for (const auto& [file, contents] : files) {
      folder_.write(cache.snapshot(commit) / file, contents);
      listing.push_back({file, std::ssize(contents), "tag"});
    }
    save_listing(cache.listing_file(commit, "", Depth::kAnyDepth), listing);
    cache.record_commit("main", commit);
  }

  void publish_rows(char digit, const std::string& ids) {
    publish({"owner/rows", "main", true}, digit,
            {{"README.md", "---\nconfigs: [{config_name: a, data_dir: x}, {config_name: b, data_dir: y}]\n---\n"},
             {"x/train.jsonl", "{\"input_ids\": " + ids + "}\n"},
             {"y/train.jsonl", "{\"input_ids\": [9, 9, 9]}\n"},
             {"y/validation.jsonl", "{\"input_ids\": [8, 8]}\n"}});
  }

  ScopedVariable cache_{"HF_HUB_CACHE", (folder_ / "hub").string()};
};

TEST_F(FromTheHub, ASplitIsFoundByItsCard) {
  publish_rows('a', "[4, 5, 6]");
  const auto rows = [&](const std::string& split) {
    return run(golden_job("data") + Words{"--json", "data.train=hf://datasets/owner/rows#" + split});
  };
  EXPECT_EQ(rows("b/validation").json()["input_ids"].shown(), "[8,8]");
  EXPECT_TRUE(rows("a/test").exited(2, {"no split 'test', only train"}));
  EXPECT_TRUE(rows("train").exited(2, {"several configs", "a or b"}));

  const Words clm = {"import", "--", "--model_name_or_path=a/b", "--dataset_name=owner/rows", "--do_eval"};
  EXPECT_TRUE(mentions(run(clm + Words{"--dataset_config_name=a"}).out, {"rows#a/train", "5%:"}));
  EXPECT_TRUE(mentions(run(clm + Words{"--dataset_config_name=b"}).out, {"rows#b/train", "rows#b/validation"}));
}

TEST_F(FromTheHub, AResumeUsesTheCommitsThatTheRunBeganWith) {
  const Words names = {"model.source=owner/model", "data.train=hf://datasets/owner/rows#a/train"};
  publish({"owner/model", "main"}, 'a', {{"config.json", read_file(model_ / "config.json")}});
  publish_rows('a', "[4, 5, 6]");
  ASSERT_TRUE(run(job(2) + names).exited(0));
  ASSERT_TRUE(run(job(3, "unbroken") + names).exited(0));

  publish({"owner/model", "main"}, 'b', {{"config.json", "{}"}});
  publish_rows('b', "[7, 7, 7]");
  EXPECT_TRUE(run(job(3) + names).exited(0, {"resuming", "owner/model stays at", "aaaaaaaaaaaa"}));
  EXPECT_TRUE(weights() == weights("unbroken"));
  EXPECT_TRUE(run(job(3, "new") + names).exited(2, {"config.json"}));
}

}  // namespace
}  // namespace trireme::test
