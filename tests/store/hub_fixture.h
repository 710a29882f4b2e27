#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "mock_server.h"
#include "store/hub/settings.h"
#include "store/model_source.h"
#include "support/fixtures.h"

namespace trireme::test {

inline const std::string kFirstCommit(40, 'a');
inline const std::string kSecondCommit(40, 'b');
inline const std::string kConfig = "hello\n";
inline const std::string kConfigEtag = "ce013625030ba8dba906f756967f9e9ca394464a";  // from `git hash-object`
inline const std::string kWeights = "abcdefghijklmnopqrstuvwxyz";
inline const std::string kWeightsEtag =
    "71c480df93d6ae2f1efad1447c66c9525e316218cf51fc8d9ed832f2daf18b73";  // sha256sum

// A Hub on loopback with one repository, owner/model, and an environment that knows of no other Hub, proxy or cache.
// Like the real one, it serves small files itself and redirects to other storage for safetensors.
class HubTest : public ::testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  HubTest();
  ~HubTest() override;

  void set(const char* variable, const std::optional<std::string>& value);
  // The environment's, with the pauses between attempts cut short.
  static HubSettings settings();
  static ModelSource source(const std::string& name = "owner/model", const OnDownload& on_download = {});

  void publish(const std::string& commit, Files files, const std::string& revision = "main");
  Reply hub_reply(const Request& request);
  Reply storage_reply(const Request& request);
  // Lets `change` edit every later reply of the Hub, or of the storage.
  void tamper_with_hub(const std::function<void(const Request&, Reply&)>& change);
  void tamper_with_storage(const std::function<void(Reply&)>& change);

  fs::path cached(const fs::path& path) const { return home / "hub/models--owner--model" / path; }
  fs::path partial_weights() const { return cached("blobs/" + kWeightsEtag + ".incomplete"); }

  TempFolder home;
  std::string warnings;

 private:
  std::mutex mutex_;
  std::map<std::string, Files> commits_;
  std::map<std::string, std::string> revisions_;
  Files large_files_;
  std::list<ScopedVariable> variables_;

 protected:
  // Last, so that their threads end before what they read does.
  MockServer storage{[this](const Request& request) { return storage_reply(request); }};
  MockServer hub{[this](const Request& request) { return hub_reply(request); }};
};

}  // namespace trireme::test
