#include "hub_fixture.h"

namespace trireme::test {
namespace {

using HubEnvironment = HubTest;

TEST_F(HubEnvironment, EachCacheVariableOverridesTheOneBefore) {
  set("HF_HOME", std::nullopt);
  set("HOME", std::nullopt);
  EXPECT_TRUE(refuses(settings, {"set HF_HOME"}));
  set("HOME", home.path());
  EXPECT_EQ(settings().cache, home / ".cache/huggingface/hub");
  set("XDG_CACHE_HOME", home / "xdg");
  EXPECT_EQ(settings().cache, home / "xdg/huggingface/hub");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(settings().cache, home / "hf/hub");
  set("HUGGINGFACE_HUB_CACHE", home / "old");
  EXPECT_EQ(settings().cache, home / "old");
  set("HF_HUB_CACHE", home / "new");
  EXPECT_EQ(settings().cache, home / "new");
}

TEST_F(HubEnvironment, EachTokenSourceOverridesTheOneBefore) {
  EXPECT_EQ(settings().token, "");
  home.write("token", "from_login\n");
  EXPECT_EQ(settings().token, "from_login");
  set("HF_TOKEN_PATH", home.write("elsewhere", "from_path"));
  EXPECT_EQ(settings().token, "from_path");
  set("HF_TOKEN", " from_variable\r\n");
  EXPECT_EQ(settings().token, "from_variable");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(settings().token, "");
}

TEST_F(HubEnvironment, ATokenCannotAddAHeader) {
  set("HF_TOKEN", "hf_secret\r\nX-Extra: 1");
  EXPECT_TRUE(refuses(settings, {"HF_TOKEN", "line break"}));
  EXPECT_FALSE(refuses(settings, {"secret"}));
}

TEST_F(HubEnvironment, TimeoutsAreBounded) {
  set("HF_HUB_ETAG_TIMEOUT", "1500000000");
  set("HF_HUB_DOWNLOAD_TIMEOUT", "30");
  EXPECT_EQ(settings().metadata_timeout, std::chrono::minutes(10));
  EXPECT_EQ(settings().stall_timeout, std::chrono::seconds(30));
  for (const char* value : {"soon", "-1", "nan"}) {
    set("HF_HUB_DOWNLOAD_TIMEOUT", value);
    EXPECT_TRUE(refuses(settings, {"HF_HUB_DOWNLOAD_TIMEOUT", value}));
  }
}

TEST_F(HubEnvironment, TheEndpointIsAUrl) {
  set("HF_ENDPOINT", hub.url() + "/mirror/");
  EXPECT_EQ(settings().endpoint, hub.url() + "/mirror");
  set("HF_ENDPOINT", "no-scheme");
  EXPECT_TRUE(refuses(settings, {"HF_ENDPOINT", "https://"}));
}

TEST_F(HubEnvironment, OfflineModeNeedsATrueValue) {
  set("TRANSFORMERS_OFFLINE", "yes");
  EXPECT_EQ(settings().offline_variable, "TRANSFORMERS_OFFLINE");
  set("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(settings().offline_variable, "");
}

}  // namespace
}  // namespace trireme::test
