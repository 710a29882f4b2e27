#include <atomic>

#include "hub_fixture.h"

namespace trireme::test {
namespace {

class HubRequests : public HubTest {
 protected:
  static std::string config() { return read_file(source().require("config.json")); }

  void always_answer(const Reply& reply) {
    hub.set_handler([reply](const Request&) { return reply; });
  }

  std::atomic<int> replies = 0;
};

TEST_F(HubRequests, TheTokenGoesToTheHubAlone) {
  set("HF_TOKEN", "hf_secret");
  source().fetch_weights();
  const std::vector<Request> to_hub = hub.take_requests();
  ASSERT_FALSE(to_hub.empty());
  for (const Request& request : to_hub) EXPECT_EQ(request.headers.at("Authorization"), "Bearer hf_secret");
  EXPECT_FALSE(storage.take_requests().at(0).headers.contains("Authorization"));
}

TEST_F(HubRequests, FollowARenamedRepositoryWithTheToken) {
  set("HF_TOKEN", "hf_secret");
  tamper_with_hub([](const Request& request, Reply& reply) {
    if (request.target.starts_with("/old/")) reply = {307, {{"Location", "/owner/model" + request.target.substr(9)}}};
  });
  const fs::path folder = source("old/name").fetch_weights();
  EXPECT_EQ(folder, home / "hub/models--old--name/snapshots" / kFirstCommit);
  EXPECT_EQ(read_file(folder / "model.safetensors"), kWeights);
  EXPECT_TRUE(hub.take_requests().back().headers.contains("Authorization"));
}

// The Hub answers for small files this way: the redirect has the commit and the hash, and its target the size.
TEST_F(HubRequests, GatherADescriptionAlongRedirects) {
  hub.set_handler([](const Request& request) {
    if (request.target == "/api/resolve-cache") return Reply{.headers = {{"ETag", "W/\"other\""}}, .body = kConfig};
    return Reply{307,
                 {{"Location", "/api/resolve-cache"}, {"X-Repo-Commit", kFirstCommit}, {"X-Linked-Etag", kConfigEtag}}};
  });
  EXPECT_EQ(config(), kConfig);
  EXPECT_TRUE(fs::exists(cached("blobs/" + kConfigEtag)));
  hub.take_requests();
  config();
  EXPECT_EQ(hub.take_requests().size(), 1);
}

TEST_F(HubRequests, RefuseRedirectsThatLoopOrLeaveHttp) {
  always_answer({302, {{"Location", "/again"}}});
  EXPECT_TRUE(fails(ExitStatus::kFault, config, {"too many redirects"}));
  always_answer({302, {{"Location", "file://" + home.write("local", kConfig).string()}}});
  EXPECT_TRUE(fails(ExitStatus::kFault, config, {"no http or https URL"}));
}

TEST_F(HubRequests, WorkWithAMirrorThatSaysLess) {
  tamper_with_hub([](const Request&, Reply& reply) {
    reply.headers["ETag"] = "W/\"opaque-1\"";
    if (reply.status == 404) reply.headers.clear();
  });
  ModelSource model = source();
  EXPECT_FALSE(model.find("absent.json"));
  EXPECT_EQ(read_file(model.require("config.json")), kConfig);
  EXPECT_FALSE(model.find("other.json"));
  EXPECT_FALSE(fs::exists(cached(".no_exist")));
  EXPECT_TRUE(refuses([] { source("owner/other").require("config.json"); }, {"owner/other", "no such repository"}));
}

TEST_F(HubRequests, GoThroughAProxyUnlessExempt) {
  MockServer proxy([this](Request request) {
    request.target.erase(0, hub.url().size());
    return hub_reply(request);
  });
  for (const char* variable : {"http_proxy", "HTTP_PROXY"}) {
    const ScopedVariable scope(variable, proxy.url());
    EXPECT_EQ(config(), kConfig);
    EXPECT_FALSE(proxy.take_requests().empty());
    EXPECT_TRUE(hub.take_requests().empty());

    const ScopedVariable exemption("NO_PROXY", "127.0.0.1");
    EXPECT_EQ(config(), kConfig);
    EXPECT_TRUE(proxy.take_requests().empty());
    EXPECT_FALSE(hub.take_requests().empty());
  }
}

TEST_F(HubRequests, AreRetriedAsLateAsTheHubAsks) {
  tamper_with_hub([&](const Request&, Reply& reply) {
    const std::vector<Reply> failures = {{.status = 0}, {.status = 502}, {429, {{"Retry-After", "1"}}}};
    if (const int index = replies++; index < 3) reply = failures[index];
  });
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(config(), kConfig);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
}

TEST_F(HubRequests, AHubThatKeepsFailingIsAFault) {
  always_answer({.status = 500});
  EXPECT_TRUE(fails(ExitStatus::kFault, config, {"config.json", "500"}));
  EXPECT_EQ(hub.take_requests().size(), settings().attempts);
}

TEST_F(HubRequests, ASilentOrAbsentHubIsOutOfReach) {
  set("HF_HUB_ETAG_TIMEOUT", "1500000000");
  always_answer({.status = 0, .stall = true});
  HubSettings impatient = settings();
  impatient.first_contact_timeout = Milliseconds(50);
  EXPECT_TRUE(refuses([&] { ModelSource("owner/model", {}, impatient).find("config.json"); }, {"cannot reach"}));
  hub.stop();
  EXPECT_TRUE(refuses(config, {"owner/model", "cannot reach", hub.url(), "trireme prepare"}));
  EXPECT_FALSE(fs::exists(home / "hub"));
}

TEST_F(HubRequests, RefusalsSayWhatToDo) {
  EXPECT_TRUE(refuses([] { source("owner/typo").find("a"); }, {"owner/typo", "no such folder", "no such repository"}));
  EXPECT_TRUE(refuses([] { source("owner/model@v9").find("a"); }, {"no revision \"v9\""}));
  always_answer({.status = 401});
  EXPECT_TRUE(refuses(config, {"private and no token is set", "HF_TOKEN"}));
  always_answer({403, {{"X-Error-Message", "Access to this resource is disabled."}}});
  EXPECT_TRUE(refuses(config, {"403", "resource is disabled"}));
  always_answer({401, {{"X-Error-Code", "GatedRepo"}}});
  EXPECT_TRUE(refuses(config, {"gated", "accept its terms at " + hub.url() + "/owner/model", "hf auth login"}));
  set("HF_TOKEN", "hf_secret");
  EXPECT_TRUE(refuses(config, {"gated", "the token in HF_TOKEN has no access"}));
  always_answer({.status = 401});
  EXPECT_TRUE(refuses(config, {"rejects the token in HF_TOKEN"}));
}

TEST_F(HubRequests, MessagesHoldNoSecrets) {
  set("HF_TOKEN", "hf_secret");
  set("HF_ENDPOINT", "http://user:url_secret@" + hub.url().substr(std::string_view("http://").size()));
  always_answer({401, {{"X-Error-Message", "hf_secret is not valid"}}});
  for (const char* expected : {"rejects the token", "cannot reach"}) {
    EXPECT_TRUE(refuses(config, {expected}));
    EXPECT_FALSE(refuses(config, {"secret"}));
    hub.stop();
  }
}

TEST_F(HubRequests, AnswersCannotLeadOutOfTheCache) {
  for (const char* header : {"X-Repo-Commit", "ETag"}) {
    for (const std::string& value : {std::string("../../../outside"), (home / "outside").string(), std::string()}) {
      tamper_with_hub([header, value](const Request&, Reply& reply) { reply.headers[header] = value; });
      EXPECT_TRUE(refuses(config, {header, "HF_ENDPOINT"}));
    }
  }
  EXPECT_TRUE(fs::is_empty(home.path()));
}

TEST_F(HubRequests, AFileFromAnotherCommitIsRefused) {
  ModelSource model = source();
  model.require("config.json");
  tamper_with_hub([](const Request&, Reply& reply) { reply.headers["X-Repo-Commit"] = kSecondCommit; });
  EXPECT_TRUE(refuses([&] { model.fetch_weights(); }, {"X-Repo-Commit"}));
}

TEST(HubRateLimit, SaysHowLongToWait) {
  const auto pause = [](int status, const char* header) {
    return HttpResponse{.status = status, .headers = {{"ratelimit", header}}}.asked_pause().count();
  };
  EXPECT_EQ(pause(429, R"("resolvers";r=0;t=287)"), 287);
  EXPECT_EQ(pause(429, R"("api"; r=0; t=55, "pages";r=7;t=200)"), 55);
  EXPECT_EQ(pause(429, R"("api";r=0;t=9000000000000000000)"), 600);
  EXPECT_EQ(pause(429, R"(;,t=;t=-4;r=x)"), 0);
  EXPECT_EQ(pause(503, R"("api";r=0;t=55)"), 0);
}

}  // namespace
}  // namespace trireme::test
