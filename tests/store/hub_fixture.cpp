#include "hub_fixture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "base/log.h"

namespace trireme::test {
namespace {

std::string hex_digest(const EVP_MD* algorithm, const std::string& bytes) {
  std::vector<unsigned char> digest(EVP_MD_get_size(algorithm));
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, algorithm, nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Reply contents_reply(const Request& request, const std::string& contents) {
  if (!request.headers.contains("Range")) return {.body = contents};
  const size_t first = std::stoul(request.headers.at("Range").substr(std::string_view("bytes=").size()));
  return {.status = 206,
          .headers = {{"Content-Range", fmt::format("bytes {}-{}/{}", first, contents.size() - 1, contents.size())}},
          .body = contents.substr(first)};
}

}  // namespace

HubTest::HubTest() {
  for (const char* name : {"HF_HUB_CACHE",
                           "HUGGINGFACE_HUB_CACHE",
                           "XDG_CACHE_HOME",
                           "HF_TOKEN",
                           "HF_TOKEN_PATH",
                           "HUGGING_FACE_HUB_TOKEN",
                           "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                           "HF_HUB_DISABLE_SYMLINKS",
                           "HF_HUB_OFFLINE",
                           "TRANSFORMERS_OFFLINE",
                           "HF_HUB_ETAG_TIMEOUT",
                           "HF_HUB_DOWNLOAD_TIMEOUT",
                           "http_proxy",
                           "HTTP_PROXY",
                           "https_proxy",
                           "HTTPS_PROXY",
                           "all_proxy",
                           "ALL_PROXY",
                           "no_proxy",
                           "NO_PROXY"}) {
    set(name, std::nullopt);
  }
  set("HF_HOME", home.path());
  set("HF_ENDPOINT", hub.url());
  log::set_console([this](log::Level level, std::string_view message) {
    if (level == log::Level::kWarning) warnings += fmt::format("{}\n", message);
  });
  publish(kFirstCommit, {{"config.json", kConfig}, {"model.safetensors", kWeights}});
}

HubTest::~HubTest() {
  log::set_console({});
  while (!variables_.empty()) variables_.pop_back();
}

void HubTest::set(const char* variable, const std::optional<std::string>& value) {
  variables_.emplace_back(variable, value);
}

HubSettings HubTest::settings() {
  HubSettings quick = HubSettings::from_environment();
  quick.first_pause = Milliseconds(1);
  return quick;
}

ModelSource HubTest::source(const std::string& name, const OnDownload& on_download) {
  return {name, on_download, settings()};
}

void HubTest::publish(const std::string& commit, Files files, const std::string& revision) {
  const std::scoped_lock lock(mutex_);
  commits_[commit] = std::move(files);
  revisions_[revision] = commit;
  revisions_[commit] = commit;
}

Reply HubTest::hub_reply(const Request& request) {
  const std::scoped_lock lock(mutex_);
  constexpr std::string_view kPrefix = "/owner/model/resolve/";
  if (!request.target.starts_with(kPrefix)) return {.status = 404, .headers = {{"X-Error-Code", "RepoNotFound"}}};
  const std::string rest = request.target.substr(kPrefix.size());
  const std::string revision = rest.substr(0, rest.find('/'));
  const std::string file = rest.substr(revision.size() + 1);
  if (!revisions_.contains(revision)) return {.status = 404, .headers = {{"X-Error-Code", "RevisionNotFound"}}};
  const std::string& commit = revisions_[revision];
  const Files& files = commits_[commit];

  Reply reply;
  if (!files.contains(file)) {
    reply = {.status = 404, .headers = {{"X-Error-Code", "EntryNotFound"}}};
  } else if (const std::string& contents = files.at(file); file.ends_with(".safetensors")) {
    const std::string etag = hex_digest(EVP_sha256(), contents);
    large_files_["/" + etag] = contents;
    reply = {.status = 302,
             .headers = {{"Location", storage.url() + "/" + etag},
                         {"X-Linked-Etag", '"' + etag + '"'},
                         {"X-Linked-Size", std::to_string(contents.size())}}};
  } else {
    reply = contents_reply(request, contents);
    reply.headers["ETag"] =
        '"' + hex_digest(EVP_sha1(), fmt::format("blob {}", contents.size()) + '\0' + contents) + '"';
  }
  reply.headers["X-Repo-Commit"] = commit;
  return reply;
}

Reply HubTest::storage_reply(const Request& request) {
  const std::scoped_lock lock(mutex_);
  Reply reply = contents_reply(request, large_files_.at(request.target));
  reply.headers["ETag"] = "\"the-storage-has-its-own\"";
  return reply;
}

void HubTest::tamper_with_hub(const std::function<void(const Request&, Reply&)>& change) {
  hub.set_handler([this, change](const Request& request) {
    Reply reply = hub_reply(request);
    change(request, reply);
    return reply;
  });
}

void HubTest::tamper_with_storage(const std::function<void(Reply&)>& change) {
  storage.set_handler([this, change](const Request& request) {
    Reply reply = storage_reply(request);
    change(reply);
    return reply;
  });
}

}  // namespace trireme::test
