#include <unistd.h>

#include <future>

#include "hub_fixture.h"
#include "store/hub/pins.h"

namespace trireme::test {
namespace {

using HubCaching = HubTest;

// Permissions do not bind root, so under root the scope runs as another user.
class ReadOnlyScope {
 public:
  explicit ReadOnlyScope(fs::path folder) : folder_(std::move(folder)) {
    permit(static_cast<fs::perms>(0555));
    changed_user_ = ::geteuid() == 0 && ::seteuid(65534) == 0;
  }
  ReadOnlyScope(const ReadOnlyScope&) = delete;
  ReadOnlyScope& operator=(const ReadOnlyScope&) = delete;
  ~ReadOnlyScope() {
    if (changed_user_) {
      EXPECT_EQ(::seteuid(0), 0);
    }
    permit(static_cast<fs::perms>(0755));
  }

  bool holds() const { return ::eaccess(folder_.c_str(), R_OK) == 0 && ::eaccess(folder_.c_str(), W_OK) != 0; }

 private:
  void permit(fs::perms permissions) const {
    fs::permissions(folder_, permissions);
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) fs::permissions(entry, permissions);
  }

  fs::path folder_;
  bool changed_user_ = false;
};

TEST_F(HubCaching, IsLaidOutAsHuggingFaceLaysItOut) {
  publish(kFirstCommit, {{"config.json", kConfig}, {"model.safetensors", kWeights}, {"sub/copy.json", kConfig}});
  const std::vector<std::string> files = {"absent.json", "config.json", "sub/copy.json", "model.safetensors"};
  const fs::path folder = source().fetch(files);

  EXPECT_EQ(folder, cached("snapshots/" + kFirstCommit));
  EXPECT_EQ(read_file(cached("refs/main")), kFirstCommit);
  EXPECT_EQ(fs::read_symlink(folder / "config.json"), "../../blobs/" + kConfigEtag);
  EXPECT_EQ(fs::read_symlink(folder / "sub/copy.json"), "../../../blobs/" + kConfigEtag);
  EXPECT_EQ(fs::read_symlink(folder / "model.safetensors"), "../../blobs/" + kWeightsEtag);
  EXPECT_EQ(read_file(folder / "model.safetensors"), kWeights);
  EXPECT_EQ(read_file(cached(".no_exist/" + kFirstCommit + "/absent.json")), "");
  EXPECT_EQ(std::distance(fs::directory_iterator(cached("blobs")), {}), 2);
}

TEST_F(HubCaching, AWarmStartMakesOneRequestAndANamedCommitNone) {
  const std::vector<std::string> files = {"absent.json", "config.json", "model.safetensors"};
  source().fetch(files);
  hub.take_requests();
  source().fetch(files);
  EXPECT_EQ(hub.take_requests().size(), 1);
  source("owner/model@" + kFirstCommit).fetch(files);
  EXPECT_EQ(hub.take_requests().size(), 0);
}

TEST_F(HubCaching, AMirrorsBare404IsBelievedForADayAndOnlyOfOptionalFiles) {
  const std::vector<std::string> files = {"config.json", "a.json", "b.json"};
  tamper_with_hub([](const Request&, Reply& reply) {
    if (reply.status == 404) reply.headers.clear();
  });
  source().fetch(files);
  publish(kFirstCommit, {{"config.json", kConfig}, {"a.json", "late"}, {"b.json", "late"}});
  hub.take_requests();
  EXPECT_FALSE(fs::exists(source().fetch(files) / "a.json"));
  EXPECT_EQ(hub.take_requests().size(), 1);

  EXPECT_EQ(read_file(source().require("a.json")), "late");
  const fs::path note = cached(".not_served/" + kFirstCommit + "/b.json");
  fs::last_write_time(note, fs::last_write_time(note) - std::chrono::hours(25));
  EXPECT_TRUE(source().find("b.json"));
}

TEST_F(HubCaching, OneSourceKeepsItsCommitAndTheNextReusesBlobs) {
  ModelSource first = source();
  first.require("config.json");
  publish(kSecondCommit, {{"config.json", "new"}, {"model.safetensors", kWeights}});
  EXPECT_EQ(first.fetch_weights().filename(), kFirstCommit);

  ModelSource second = source();
  EXPECT_EQ(read_file(second.require("config.json")), "new");
  EXPECT_EQ(second.fetch_weights().filename(), kSecondCommit);
  EXPECT_EQ(read_file(cached("refs/main")), kSecondCommit);
  EXPECT_EQ(storage.take_requests().size(), 1);
}

TEST_F(HubCaching, ARevisionMayHoldSlashes) {
  publish(kSecondCommit, {{"config.json", "proposed"}}, "refs%2Fpr%2F1");
  EXPECT_EQ(read_file(source("owner/model@refs/pr/1").require("config.json")), "proposed");
  EXPECT_EQ(read_file(cached("refs/refs/pr/1")), kSecondCommit);
}

TEST_F(HubCaching, StandsInForAHubThatIsDown) {
  source().require("config.json");
  hub.stop();
  ModelSource model = source();
  EXPECT_FALSE(model.find("tokenizer.json"));
  EXPECT_EQ(read_file(model.require("config.json")), kConfig);
  EXPECT_TRUE(mentions(warnings, {"cannot reach", "using the cached commit aaaaaaaaaaaa"}));
  EXPECT_TRUE(refuses([&] { model.fetch_weights(); }, {"cannot reach", "model.safetensors"}));
  EXPECT_FALSE(fs::exists(cached(".no_exist")));
}

TEST_F(HubCaching, StandsInForASlowHubWhichIsStillAskedForWhatIsRequired) {
  source().require("config.json");
  tamper_with_hub([](const Request& request, Reply& reply) {
    if (request.target.find("/main/") != std::string::npos) reply = {.status = 0, .stall = true};
  });
  set("HF_HUB_ETAG_TIMEOUT", "1500000000");
  HubSettings impatient = settings();
  impatient.cached_contact_timeout = Milliseconds(50);
  ModelSource model("owner/model", {}, impatient);
  EXPECT_TRUE(model.find("config.json"));
  EXPECT_TRUE(mentions(warnings, {"using the cached commit"}));
  EXPECT_EQ(read_file(model.fetch_weights() / "model.safetensors"), kWeights);
}

TEST_F(HubCaching, StandsInForAGatedHubUnlessItHoldsOnlyTheLicence) {
  publish(kSecondCommit, {{"LICENSE", "terms"}}, "licence");
  source().require("config.json");
  source("owner/model@licence").require("LICENSE");
  hub.set_handler([](const Request&) { return Reply{.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}}; });
  EXPECT_TRUE(source().find("config.json"));
  EXPECT_TRUE(mentions(warnings, {"gated", "using the cached commit"}));
  EXPECT_TRUE(refuses([] { source("owner/model@licence").find("config.json"); }, {"gated"}));
}

TEST_F(HubCaching, OfflineModeMakesNoRequest) {
  source().require("config.json");
  hub.take_requests();
  set("HF_HUB_OFFLINE", "True");
  ModelSource model = source();
  EXPECT_TRUE(model.find("config.json"));
  EXPECT_FALSE(model.find("tokenizer.json"));
  EXPECT_TRUE(refuses([&] { model.fetch_weights(); }, {"model.safetensors", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(refuses([] { source("owner/other").find("config.json"); }, {"owner/other", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_EQ(warnings, "");
}

TEST_F(HubCaching, MayBeReadOnly) {
  source().require("config.json");
  const ReadOnlyScope read_only(home.path());
  if (!read_only.holds()) GTEST_SKIP() << "this user cannot be denied write access";
  EXPECT_FALSE(source().find("absent.json"));
  EXPECT_TRUE(refuses([] { source().fetch_weights(); }, {"cannot be written", "HF_HOME"}));
  EXPECT_EQ(warnings, "");

  publish(kSecondCommit, {{"config.json", "new"}});
  EXPECT_EQ(read_file(source().require("config.json")), kConfig);
  EXPECT_TRUE(mentions(warnings, {"newer commit"}));
}

TEST_F(HubCaching, WorksWithoutSymlinks) {
  const fs::path linked = source().require("config.json");
  set("HF_HUB_DISABLE_SYMLINKS", "1");
  publish(kSecondCommit, {{"config.json", kConfig}, {"model.safetensors", kWeights}});
  for (const char* file : {"config.json", "model.safetensors"}) EXPECT_FALSE(fs::is_symlink(source().require(file)));
  EXPECT_EQ(read_file(source().require("config.json")), kConfig);
  EXPECT_EQ(read_file(source().require("model.safetensors")), kWeights);
  EXPECT_EQ(read_file(linked), kConfig);
  EXPECT_FALSE(fs::exists(cached("blobs/" + kWeightsEtag)));
}

TEST_F(HubCaching, MendsADeletedBlobAndADamagedRef) {
  source().require("config.json");
  fs::remove(cached("blobs/" + kConfigEtag));
  home.write(cached("refs/main"), "../../..");
  EXPECT_EQ(read_file(source().require("config.json")), kConfig);
  EXPECT_EQ(read_file(cached("refs/main")), kFirstCommit);
}

// An flock belongs to an open file, so threads contend for it just as processes do.
TEST_F(HubCaching, ConcurrentFetchesDownloadOnce) {
  tamper_with_storage([](Reply&) { std::this_thread::sleep_for(Milliseconds(100)); });
  std::vector<std::future<fs::path>> fetches(4);
  for (auto& fetch : fetches) {
    fetch = std::async(std::launch::async, [] { return source().require("model.safetensors"); });
  }
  for (auto& fetch : fetches) EXPECT_EQ(read_file(fetch.get()), kWeights);
  EXPECT_EQ(storage.take_requests().size(), 1);
}

TEST_F(HubCaching, DoesNotWaitForEverOnAStuckProcess) {
  File stuck(home.write("hub/.locks/models--owner--model/" + kWeightsEtag + ".lock", ""), File::Mode::kAppend);
  ASSERT_TRUE(stuck.try_lock());
  HubSettings impatient = settings();
  impatient.lock_timeout = Milliseconds(100);
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { ModelSource("owner/model", {}, impatient).fetch_weights(); },
                    {".lock", "another process", "no progress"}));
}

TEST_F(HubCaching, ASlowOrFailingHubIsNotTakenForAMissingFile) {
  publish(kFirstCommit, {{"config.json", kConfig}, {"a.json", "a"}, {"b.json", "b"}});
  source().require("config.json");
  HubSettings impatient = settings();
  impatient.cached_contact_timeout = Milliseconds(50);
  tamper_with_hub([](const Request& request, Reply& reply) {
    if (request.target.find("/main/") != std::string::npos) reply = {.status = 0, .stall = true};
  });
  EXPECT_TRUE(ModelSource("owner/model", {}, impatient).find("a.json"));

  impatient.first_contact_timeout = Milliseconds(50);
  for (const Reply& reply : {Reply{.status = 0, .stall = true}, Reply{.status = 503}}) {
    hub.set_handler([reply](const Request&) { return reply; });
    ModelSource model("owner/model", {}, impatient);
    EXPECT_TRUE(model.find("a.json"));
    EXPECT_TRUE(fails(ExitStatus::kFault, [&] { model.find("b.json"); }, {"b.json", "HF_HUB_OFFLINE"}));
  }
}

TEST_F(HubCaching, PinsHoldANameToItsFirstCommit) {
  pin_hub_commits({{"the weights", kSecondCommit}});
  source().require("config.json");
  const HubPins recorded = hub_pins();
  EXPECT_EQ(recorded, (HubPins{{"commit of owner/model", kFirstCommit}}));

  publish(kSecondCommit, {{"config.json", "new"}});
  pin_hub_commits(recorded);
  EXPECT_EQ(source().fetch_weights().filename(), kFirstCommit);
  EXPECT_EQ(read_file(source("owner/model@" + kSecondCommit).require("config.json")), "new");
  unpin_hub_commits();
  EXPECT_EQ(read_file(source().require("config.json")), "new");
}

}  // namespace
}  // namespace trireme::test
