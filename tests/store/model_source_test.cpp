#include "store/model_source.h"

#include "hub_fixture.h"

namespace trireme::test {
namespace {

using ModelSources = HubTest;

TEST(HubNames, FollowTheHubsRules) {
  for (const char* name : {"gpt2", "HuggingFaceTB/SmolLM2-135M", "Qwen/Qwen2.5-0.5B@v1.0", "a/b@refs/pr/1"}) {
    EXPECT_TRUE(looks_like_hub_name(name)) << name;
  }
  for (const char* name : {"", ".", "./a", "../a", "/a", "~/a", "a/", "a/b/c", "a--b/c", "a/b..c", "a/b.git", "a/-b",
                           "a b", "a/b?c", "a/b@", "a/b@../c", "a/b@/c", "a/b@c\n", "https://host/a"}) {
    EXPECT_FALSE(looks_like_hub_name(name)) << name;
  }
}

TEST_F(ModelSources, AFolderIsUsedInPlace) {
  const fs::path folder = home.write("model/config.json", "{}").parent_path();
  ModelSource model(folder, {});
  EXPECT_EQ(model.name(), folder);
  EXPECT_EQ(model.require("config.json"), folder / "config.json");
  EXPECT_FALSE(model.find("tokenizer.json"));
  EXPECT_TRUE(refuses([&] { model.require("tokenizer.json"); }, {folder.string(), "folder has no tokenizer.json"}));
  EXPECT_TRUE(refuses([&] { model.fetch_weights(); }, {"neither model.safetensors nor"}));
  home.write("model/model.safetensors", "");
  EXPECT_EQ(model.fetch_weights(), folder);
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(ModelSources, AnythingButAFolderOrAHubNameIsRefused) {
  EXPECT_TRUE(refuses([&] { source(home / "absent"); }, {"absent", "neither a folder", "Hub name"}));
  EXPECT_TRUE(refuses([&] { source(home.write("config.json", "{}")); }, {"this is a file"}));
}

TEST_F(ModelSources, AHubNameIsNotLookedUpUntilAFileIs) {
  ModelSource model("owner/model", {});
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_EQ(read_file(model.require("config.json")), kConfig);
  EXPECT_TRUE(refuses([&] { model.require("vocab.txt"); }, {"owner/model", "repository has no vocab.txt"}));
}

TEST_F(ModelSources, APinnedNameHasTheCommit) {
  EXPECT_EQ(ModelSource("owner/model@main", {}).pinned_name(), "owner/model@" + kFirstCommit);
  const fs::path folder = home.write("mod@el/config.json", "{}").parent_path();
  EXPECT_EQ(ModelSource(folder, {}).pinned_name(), folder);
}

TEST_F(ModelSources, FetchesTheShardsThatTheIndexNames) {
  publish(kSecondCommit,
          {{"model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors", "b": "part 2.safetensors"}})"},
           {"1.safetensors", "one"},
           {"part%202.safetensors", "two"},
           {"consolidated.safetensors", "unused"}});
  const fs::path folder = source().fetch_weights();
  EXPECT_EQ(read_file(folder / "1.safetensors") + read_file(folder / "part 2.safetensors"), "onetwo");
  EXPECT_EQ(storage.take_requests().size(), 2);

  // Another tool may have filled the cache without noting that model.safetensors is absent.
  fs::remove_all(cached(".no_exist"));
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(source().fetch_weights(), folder);
}

TEST_F(ModelSources, NamesCannotLeadOutOfTheSnapshot) {
  publish(kSecondCommit, {{"model.safetensors.index.json", R"({"weight_map": {"a": "../../1.safetensors"}})"}});
  EXPECT_TRUE(refuses([] { source().fetch_weights(); }, {"weight_map.a", "not a file inside"}));
  EXPECT_TRUE(refuses([] { source().find("../config.json"); }, {"not a file inside"}));
}

TEST_F(ModelSources, PickleWeightsAreExplainedAndNotDownloaded) {
  publish(kSecondCommit, {{"pytorch_model.bin", "pickle"}});
  EXPECT_TRUE(refuses([] { source().fetch_weights(); }, {"owner/model", "pickle", "save_pretrained"}));
  EXPECT_FALSE(fs::exists(cached("blobs")));
}

}  // namespace
}  // namespace trireme::test
