// S3's settings and signatures, and its client against a server that misbehaves.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/log.h"
#include "base/pulse.h"
#include "mock_server.h"
#include "store/block_cache.h"
#include "store/digest.h"
#include "store/s3/address.h"
#include "store/s3/s3_storage.h"
#include "store/s3/signature.h"
#include "store/s3/upload.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

// The four worked examples in the S3 API reference, under "Signature Calculations for the Authorization Header".
TEST(S3Signature, MatchesThePublishedExamples) {
  const auto sign = [](const char* method, const char* key, const HttpFields& query, HttpFields headers,
                       const char* body = "") {
    constexpr std::time_t kMay24th2013 = 1'369'353'600;
    headers["host"] = "examplebucket.s3.amazonaws.com";
    const std::string path = S3Address::of({}, "us-east-1", "examplebucket", key).path;
    return signed_headers({method, path, canonical_query(query), headers, sha256_hex(body)},
                          {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}, "us-east-1",
                          kMay24th2013)
        .at("authorization");
  };
  EXPECT_EQ(sign("GET", "test.txt", {}, {{"range", "bytes=0-9"}}),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,"
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_THAT(sign("PUT", "test$file.text", {},
                   {{"date", "Fri, 24 May 2013 00:00:00 GMT"}, {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
                   "Welcome to Amazon S3."),
              EndsWith("=98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"));
  EXPECT_THAT(sign("GET", "", {{"lifecycle", ""}}, {}),
              EndsWith("=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  EXPECT_THAT(sign("GET", "", {{"prefix", "J"}, {"max-keys", "2"}}, {}),
              EndsWith("=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST(S3Addresses, PutTheBucketInTheHostOnlyWhereThatWorks) {
  const auto url = [](const S3Settings& settings, const char* region, const char* bucket) {
    const S3Address address = S3Address::of(settings, region, bucket, "a b/c+");
    return address.origin() + address.path;
  };
  EXPECT_EQ(url({}, "eu-west-1", "runs"), "https://runs.s3.eu-west-1.amazonaws.com/a%20b/c%2B");
  EXPECT_EQ(url({}, "us-east-1", "my.runs"), "https://s3.us-east-1.amazonaws.com/my.runs/a%20b/c%2B");
  EXPECT_EQ(url({}, "cn-north-1", "runs"), "https://runs.s3.cn-north-1.amazonaws.com.cn/a%20b/c%2B");
  EXPECT_EQ(url({.endpoint = "http://store.test:9000/s3"}, "x", "runs"), "http://store.test:9000/s3/runs/a%20b/c%2B");
  EXPECT_EQ(url({.endpoint = "https://store.test:443", .bucket_in_host = true}, "x", "runs"),
            "https://runs.store.test/a%20b/c%2B");
}

TEST(S3Addresses, MalformedUrlsAreRefused) {
  for (const char* url : {"s3://", "s3:///a", "s3://../a", "s3://host:9000/a", "s3://id:secret@bucket/a", "s3://a b"}) {
    EXPECT_TRUE(refuses([&] { S3Url::parse(url); }, {"bucket's name"})) << url;
  }
  for (const char* url : {"s3://b//a", "s3://b/a//", "s3://b/a/../c", "s3://b/./a", "s3://b/a\n"}) {
    EXPECT_TRUE(refuses([&] { S3Url::parse(url); }, {"the key has"})) << url;
  }
}

TEST(S3Parts, GrowOnlyForFilesThatWouldNeedTooMany) {
  EXPECT_EQ(part_size(int64_t{100} << 30, Storage::kUploadBytes), Storage::kUploadBytes);
  EXPECT_EQ(part_size(1'000'000'000'001, Storage::kUploadBytes), 100'000'001);
}

Reply error(int status, std::string_view code, std::string_view more = "") {
  return {.status = status, .body = fmt::format("<Error><Code>{}</Code>{}</Error>", code, more)};
}

Reply range(const std::string& which, const std::string& body, size_t cut_after = std::string::npos) {
  return {.status = 206,
          .headers = {{"ETag", "\"one\""}, {"Content-Range", "bytes " + which}},
          .body = body,
          .cut_after = cut_after};
}

const Reply kStored{.headers = {{"ETag", "\"tag\""}}};
const Reply kStarted{.body =
                         "<InitiateMultipartUploadResult><UploadId>a/b+</UploadId></InitiateMultipartUploadResult>"};
const Reply kCompleted{.body = "  \n<?xml version=\"1.0\"?><CompleteMultipartUploadResult/>"};
const Reply kHangUp{.status = 0};

class S3Mock : public ::testing::Test {
 protected:
  S3Mock() {
    log::set_console([this](log::Level, std::string_view message) { messages += fmt::format("{}\n", message); });
  }
  ~S3Mock() override { log::set_console({}); }

  // Parts have four bytes.
  static std::unique_ptr<Storage> storage() {
    S3Settings settings = S3Settings::from_environment();
    settings.first_pause = Milliseconds(1);
    settings.part_bytes = 4;
    return make_s3_storage("s3://bucket/run", settings);
  }
  static void write() { storage()->write("a", "abc"); }
  static std::string read(int64_t bytes) { return storage()->read_all({"a", bytes}); }

  // In turn, and the last one from then on.
  void answer(const std::vector<Reply>& replies) {
    server.take_requests();
    server.set_handler(
        [replies, next = size_t{0}](const Request&) mutable { return replies[std::min(next++, replies.size() - 1)]; });
  }
  std::vector<std::string> requests() {
    std::vector<std::string> lines;
    for (const Request& request : server.take_requests()) lines.push_back(request.method + " " + request.target);
    return lines;
  }
  std::vector<std::string> sent(const std::string& header) {
    std::vector<std::string> values;
    for (Request& request : server.take_requests()) values.push_back(request.headers[header]);
    return values;
  }
  void write_keys(std::string_view id) const {
    environment.home.write("credentials",
                           fmt::format("[default]\naws_access_key_id={}\naws_secret_access_key=s\n", id));
  }

  MockServer server{[](const Request&) { return kStored; }};
  S3Environment environment{server.url()};
  std::string messages;
};

TEST_F(S3Mock, SettingsComeFromVariablesAndThenFromTheProfile) {
  environment.home.write("config",
                         "\xef\xbb\xbf[default]\r\nregion = us-west-2\r\nnote = one\r\n  two\r\n\r\n# ours\r\n[profile "
                         " lab]\r\nRegion = eu-west-1 ; near\r\n"
                         "s3 =\r\n  addressing_style = path\r\nmax_attempts=3\r\nendpoint_url = http://general.test\r\n"
                         "services = own\r\n[services own]\r\nsts =\r\n  endpoint_url = http://sts.test\r\n"
                         "s3 =\r\n  endpoint_url = http://own.test:9000/\r\n");
  EXPECT_EQ(S3Settings::from_environment().region, "us-west-2");
  environment.set("AWS_PROFILE", "lab");
  const S3Settings lab = S3Settings::from_environment();
  EXPECT_EQ(lab.region, "eu-west-1");
  EXPECT_EQ(lab.attempts, 3);
  EXPECT_EQ(lab.bucket_in_host, false);
  EXPECT_EQ(lab.endpoint, server.url());

  environment.set("AWS_DEFAULT_REGION", "second");
  environment.set("AWS_REGION", "first");
  environment.set("AWS_ENDPOINT_URL_S3", "http://s3.test");
  EXPECT_EQ(S3Settings::from_environment().region, "first");
  EXPECT_EQ(S3Settings::from_environment().endpoint, "http://s3.test");
  environment.set("AWS_ENDPOINT_URL_S3", std::nullopt);
  environment.set("AWS_ENDPOINT_URL", std::nullopt);
  EXPECT_EQ(S3Settings::from_environment().endpoint, "http://own.test:9000");
}

TEST_F(S3Mock, BadSettingsAreNamed) {
  for (const auto& [name, value] :
       std::vector<std::pair<const char*, const char*>>{{"AWS_ENDPOINT_URL_S3", "localhost:9000"},
                                                        {"AWS_ENDPOINT_URL_S3", "http://me:password@store.test"},
                                                        {"AWS_REGION", "a.test/"},
                                                        {"AWS_MAX_ATTEMPTS", "0"},
                                                        {"AWS_PROFILE", "absent"},
                                                        {"AWS_CA_BUNDLE", "absent"},
                                                        {"TRIREME_S3_TIMEOUT", "soon"},
                                                        {"AWS_SECRET_ACCESS_KEY", ""},
                                                        {"AWS_ACCESS_KEY_ID", "a\nb"}}) {
    const ScopedVariable variable(name, value);
    EXPECT_TRUE(refuses(storage, {name})) << value;
  }
  environment.home.write("credentials", "[default]\nstray-secret\n");
  EXPECT_TRUE(refuses(storage, {"credentials:2", "neither a [section] nor a setting"}));
  environment.home.write("credentials", "");
  environment.home.write("config", "[default]\nsso_session = work\n");
  write();
  environment.forget_keys();
  EXPECT_TRUE(refuses(write, {"config:2", "sso_session", "credential_process = aws configure export-credentials"}));
}

TEST_F(S3Mock, SignsWithTheVariablesThenTheProfileThenNothing) {
  environment.home.write("credentials",
                         "[lab]\naws_access_key_id = LAB\naws_secret_access_key = s\naws_session_token = t/+=\n");
  environment.set("AWS_PROFILE", "lab");
  write();
  environment.forget_keys();
  write();
  environment.set("AWS_PROFILE", std::nullopt);
  write();
  std::vector<Request> seen = server.take_requests();
  EXPECT_THAT(seen.at(0).headers["authorization"], HasSubstr(S3Environment::kKeyId));
  EXPECT_EQ(seen[0].headers["x-amz-content-sha256"], sha256_hex("abc"));
  EXPECT_TRUE(mentions(seen.at(1).headers["authorization"], {"Credential=LAB/", ";x-amz-security-token"}));
  EXPECT_EQ(seen[1].headers["x-amz-security-token"], "t/+=");
  EXPECT_FALSE(seen.at(2).headers.contains("authorization"));
}

TEST_F(S3Mock, KeysAreReadAgainWhenTheirFileChanges) {
  environment.forget_keys();
  write_keys("FIRST");
  const std::unique_ptr<Storage> run = storage();
  server.set_handler([&, refusals = 0](const Request& request) mutable {
    if (request.headers.at("authorization").find("FIRST") == std::string::npos) return kStored;
    if (++refusals == 2) write_keys("SECOND");
    return error(400, "ExpiredToken");
  });
  run->write("a", "abc");
  environment.home.write("credentials", "[default]\naws_access_key_id = HALF");
  run->write("a", "abc");
  EXPECT_THAT(sent("authorization"),
              ElementsAre(HasSubstr("FIRST"), HasSubstr("FIRST"), HasSubstr("SECOND"), HasSubstr("SECOND")));
}

TEST_F(S3Mock, CredentialsStayOutOfMessagesAndAwayFromOtherHosts) {
  environment.set("AWS_SESSION_TOKEN", "session-token");
  answer({error(500, "InternalError", "<Message>session-token</Message>"),
          error(403, "InvalidAccessKeyId", fmt::format("<Message>who is {}?</Message>", S3Environment::kKeyId))});
  try {
    write();
  } catch (const InputError& refusal) {
    messages += refusal.what() + refusal.remedy();
  }
  EXPECT_TRUE(mentions(messages, {"InternalError", "InvalidAccessKeyId", "s3://bucket/run/a"}));
  for (const char* secret : {S3Environment::kKeyId, S3Environment::kSecret, "session-token"}) {
    EXPECT_THAT(messages, Not(HasSubstr(secret)));
  }

  MockServer other([](const Request&) { return kStored; });
  answer({{.status = 307, .headers = {{"Location", other.url() + "/bucket/run/a"}}}});
  EXPECT_TRUE(refuses(write, {"307", "follows no redirect"}));
  EXPECT_TRUE(other.take_requests().empty());
}

TEST_F(S3Mock, LearnsTheBucketsRegion) {
  environment.set("AWS_MAX_ATTEMPTS", "1");
  const std::unique_ptr<Storage> run = storage();
  answer({{.status = 301, .headers = {{"x-amz-bucket-region", "eu-west-1"}}},
          error(400, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>"),
          kStored});
  run->write("a", "abc");
  run->write("b", "abc");
  EXPECT_THAT(sent("authorization"), ElementsAre(HasSubstr("/us-east-1/"), HasSubstr("/eu-west-1/"),
                                                 HasSubstr("/ap-south-1/"), HasSubstr("/ap-south-1/")));

  answer({{.status = 301, .headers = {{"x-amz-bucket-region", "elsewhere.test/"}}}});
  EXPECT_TRUE(refuses(write, {"301", "AWS_REGION"}));
  EXPECT_EQ(requests().size(), 1);
}

TEST_F(S3Mock, RetriesWhatMayPassAndNothingElse) {
  const Reply not_s3{.body = "<html>Please sign in</html>"};
  answer({error(503, "SlowDown"), kHangUp, error(400, "RequestTimeout"), {.status = 502}, not_s3, kStored});
  write();
  EXPECT_EQ(server.take_requests().at(5).body, "abc");

  environment.set("AWS_MAX_ATTEMPTS", "3");
  answer({error(507, "StorageFull", "<Message>No room</Message>")});
  EXPECT_TRUE(fails(ExitStatus::kFault, write,
                    {"s3://bucket/run/a", server.url(), "507 StorageFull (\"No room\")", "free space"}));
  EXPECT_EQ(requests().size(), 3);

  answer({error(403, "AccessDenied")});
  EXPECT_TRUE(refuses(write, {"s3://bucket/run/a", "s3:PutObject", "AWS_ACCESS_KEY_ID"}));
  EXPECT_EQ(requests().size(), 1);
  answer({error(403, "RequestTimeTooSkewed")});
  EXPECT_TRUE(refuses(write, {"clock"}));
  answer({error(400, "ExpiredToken")});
  EXPECT_TRUE(fails(ExitStatus::kFault, write, {"renew the credentials"}));
}

TEST_F(S3Mock, ASilentServerIsWaitedForWithAPulseAndThenAskedAgain) {
  environment.set("TRIREME_S3_TIMEOUT", "0.1");
  const std::unique_ptr<Storage> run = storage();
  std::vector<uint64_t> beats;
  server.set_handler([&](const Request&) {
    beats.push_back(pulse::beats);
    return beats.size() == 1 ? Reply{.status = 0, .stall = true} : kStored;
  });
  run->write("a", "abc");
  server.stop();
  EXPECT_GT(beats.at(1), beats.at(0));
  EXPECT_TRUE(mentions(messages, {"nothing arrived for 0.1s", "trying again"}));
}

TEST_F(S3Mock, ACompletionCountsOnlyIfItsBodySaysSo) {
  Reply cut = kCompleted;
  cut.body.resize(10);
  answer({kStarted, kStored, kStored, error(200, "InternalError"), cut, kCompleted});
  storage()->write("a", "abcdefgh");
  const std::vector<Request> seen = server.take_requests();
  ASSERT_EQ(seen.size(), 6);
  EXPECT_EQ(seen[2].target + " " + seen[2].body, "/bucket/run/a?partNumber=2&uploadId=a%2Fb%2B efgh");
  EXPECT_THAT(seen[5].body, HasSubstr("<Part><PartNumber>2</PartNumber><ETag>\"tag\"</ETag></Part></Complete"));

  environment.set("AWS_MAX_ATTEMPTS", "1");
  answer({kStarted, kStored, kStored, error(200, "InternalError"), {.status = 204}});
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { storage()->write("a", "abcde"); }, {"200 InternalError"}));
  EXPECT_EQ(requests().back(), "DELETE /bucket/run/a?uploadId=a%2Fb%2B");
}

TEST_F(S3Mock, AfterALostCompletionTheObjectTellsWhetherItWorked) {
  const auto serve = [&](bool completes) {
    server.set_handler([completes, mark = std::string(), completions = 0](const Request& request) mutable {
      constexpr const char* kMark = "x-amz-meta-trireme-upload";
      if (request.target.ends_with("uploads=")) {
        mark = request.headers.at(kMark);
        return kStarted;
      }
      if (request.method == "POST") return ++completions == 1 ? kHangUp : error(404, "NoSuchUpload");
      if (request.method != "GET") return kStored;
      Reply object = range("0-0/5", "a");
      object.headers[kMark] = completes ? mark : "an-earlier-upload-of-the-same-size";
      return object;
    });
  };
  serve(true);
  storage()->write("a", "abcde");
  serve(false);
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { storage()->write("a", "abcde"); }, {"s3://bucket/run/a", "NoSuchUpload"}));
}

TEST_F(S3Mock, ABrokenReadGoesOnInTheSameObject) {
  environment.set("AWS_MAX_ATTEMPTS", "2");
  answer({range("0-5/6", "abcdef", 2), range("2-5/6", "cdef", 1), range("3-5/6", "def", 1), range("4-5/6", "ef")});
  EXPECT_EQ(read(6), "abcdef");
  std::vector<Request> seen = server.take_requests();
  EXPECT_EQ(seen.at(3).headers["range"], "bytes=4-5");
  EXPECT_EQ(seen[3].headers["if-match"], "\"one\"");

  answer({range("0-5/6", "abcdef", 2), error(412, "PreconditionFailed")});
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { read(6); }, {"s3://bucket/run/a", "was replaced"}));
  answer({range("0-5/6", "abcdef", 2), range("0-3/6", "abcd")});
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { read(6); }, {"another range"}));
  answer({{.body = "abcdef"}});
  EXPECT_EQ(read(2), "ab");
}

TEST_F(S3Mock, AListingIsWholeOrAnError) {
  const auto page = [](std::string_view key, std::string_view more) {
    return Reply{
        .body = fmt::format("<ListBucketResult><Contents><Key>{}</Key><Size>1</Size></Contents>{}</ListBucketResult>",
                            key, more)};
  };
  const auto next = [](int number) {
    return fmt::format("<IsTruncated>true</IsTruncated><NextContinuationToken>{}=</NextContinuationToken>", number);
  };
  answer({page("run/z+%2B", next(1)), page("run/../../outside", next(2)), page("run/folder/", next(3)),
          page("run/a+%2B", "<EncodingType>url</EncodingType>")});
  const std::vector<StoredFile> files = storage()->list("");
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(files[0].name + " and " + files[1].name, "a + and z+%2B");
  EXPECT_THAT(requests().back(), HasSubstr("?continuation-token=3%3D&"));

  const auto list = [] { storage()->list(""); };
  answer({page("run/a", next(1))});
  EXPECT_TRUE(fails(ExitStatus::kFault, list, {"s3://bucket/run/", "cut short"}));
  answer({page("other/a", "")});
  EXPECT_TRUE(fails(ExitStatus::kFault, list, {"faulty entry"}));
  answer({{.body = "<html></html>"}});
  EXPECT_TRUE(fails(ExitStatus::kFault, list, {"not a whole ListBucketResult"}));
}

TEST_F(S3Mock, RemovingAFolderAbortsItsUploadsWhereThatIsAllowed) {
  const Reply no_objects{.body = "<ListBucketResult/>"};
  const auto uploads = [](std::string_view key, std::string_view more) {
    return Reply{.body = fmt::format("<ListMultipartUploadsResult><Upload><Key>{}</Key><UploadId>7</UploadId></"
                                     "Upload>{}</ListMultipartUploadsResult>",
                                     key, more)};
  };
  answer(
      {no_objects,
       uploads(
           "run/x/a",
           "<IsTruncated>true</IsTruncated><NextKeyMarker>k</NextKeyMarker><NextUploadIdMarker>7</NextUploadIdMarker>"),
       error(404, "NoSuchUpload"), uploads("run/y/b", "")});
  storage()->remove_folder("x");
  EXPECT_THAT(requests(), ElementsAre(HasSubstr("list-type"), EndsWith("?prefix=run%2Fx%2F&uploads="),
                                      "DELETE /bucket/run/x/a?uploadId=7",
                                      EndsWith("?key-marker=k&prefix=run%2Fx%2F&upload-id-marker=7&uploads=")));
  EXPECT_EQ(messages, "");

  answer({no_objects, error(403, "AccessDenied")});
  storage()->remove_folder("x");
  EXPECT_TRUE(mentions(messages, {"unfinished uploads may remain", "s3:ListBucketMultipartUploads"}));
}

TEST_F(S3Mock, EveryPutCarriesItsChecksum) {
  write();
  EXPECT_THAT(sent("content-md5"), ElementsAre("kAFQmDzST7DWlj99KOF/cg=="));  // RFC 1321's, for "abc"
  answer({kStarted, kStored, kStored, kCompleted});
  storage()->write("a", "....abc");
  EXPECT_EQ(sent("content-md5").at(2), "kAFQmDzST7DWlj99KOF/cg==");
}

class S3Process : public S3Mock {
 protected:
  // The program numbers its keys, and fails while there is a file "fail".
  void use_process(const std::string& output) {
    environment.forget_keys();
    const fs::path program = environment.home.write(
        "fetch keys", "cd \"$1\"; echo >>runs; n=$(wc -l <runs); test -e fail && exit 3; cat <<E\n" + output + "\nE\n");
    environment.home.write("config", fmt::format("[default]\ncredential_process = sh \"{}\" '{}'\n", program.string(),
                                                 environment.home.path().string()));
  }
  void use_keys_until(const std::string& expiration) {
    use_process(
        R"({"Version": 1, "AccessKeyId": "K$n", "SecretAccessKey": "s", "SessionToken": "T$n", "Expiration": ")" +
        expiration + "\"}");
  }
};

TEST_F(S3Process, RunsOnceUntilTheServerCallsItsKeysExpired) {
  use_keys_until("9999-01-01T00:00:00.25+02:00");
  write();
  write();
  EXPECT_THAT(sent("x-amz-security-token"), ElementsAre("T1", "T1"));
  answer({error(400, "ExpiredToken"), kStored});
  write();
  EXPECT_THAT(sent("x-amz-security-token"), ElementsAre("T1", "T2"));
}

TEST_F(S3Process, KeysAreRenewedByTheirExpirationAndOutlastAFailure) {
  use_keys_until("2020-01-01T00:00:00Z");
  write();
  write();
  environment.home.write("fail", "");
  write();
  EXPECT_THAT(sent("x-amz-security-token"), ElementsAre("T1", "T2", "T2"));
  EXPECT_THAT(messages, HasSubstr("ended with status 3; using its last keys"));
}

TEST_F(S3Process, FailuresAreNamedWithoutTheOutput) {
  for (const char* output : {"export AWS_SECRET_ACCESS_KEY=hush", "[\"hush\"]",
                             R"({"Version": 2, "AccessKeyId": "K", "SecretAccessKey": "hush"})",
                             R"({"Version": 1, "AccessKeyId": "K\r", "SecretAccessKey": "hush"})",
                             R"({"Version": 1, "AccessKeyId": "K", "SecretAccessKey": "s", "Expiration": "hush"})"}) {
    use_process(output);
    EXPECT_THAT(write, ::testing::ThrowsMessage<InputError>(AllOf(HasSubstr("config:2"), Not(HasSubstr("hush")))));
  }
  environment.home.write("config", "[default]\ncredential_process = /no/such/program\n");
  EXPECT_TRUE(refuses(write, {"config:2", "/no/such/program", "cannot be started"}));
  EXPECT_TRUE(requests().empty());
}

class S3Ranges : public S3Mock {
 protected:
  // Each byte is its offset modulo 251.
  S3Ranges() {
    server.set_handler([this](const Request& request) {
      const std::string& asked = request.headers.at("range");
      const int64_t first = std::stol(asked.substr(asked.find('=') + 1));
      std::string body(std::stol(asked.substr(asked.find('-') + 1)) + 1 - first, '\0');
      for (int64_t i = 0; i < std::ssize(body); ++i) body[i] = static_cast<char>((first + i) % 251);
      bytes_served += std::ssize(body);
      return range(fmt::format("{}-", first), body);
    });
  }

  std::atomic<int64_t> bytes_served = 0;
};

TEST_F(S3Ranges, ALargeReadIsSplit) {
  std::vector<std::byte> bytes((16 << 20) + 5);
  storage()->read("a", 3, bytes);
  EXPECT_THAT(sent("range"),
              ::testing::UnorderedElementsAre("bytes=3-8388610", "bytes=8388611-16777218", "bytes=16777219-16777223"));
  EXPECT_TRUE(std::ranges::all_of(bytes, [at = 3](std::byte byte) mutable { return byte == std::byte(at++ % 251); }));
}

TEST_F(S3Ranges, BlocksAreReadAheadOnlyWhileThatPays) {
  const std::unique_ptr<Storage> run = storage();
  const auto read_every = [&](int64_t stride, const StoredFile& file) {
    BlockCache cache(*run, {.block_bytes = 10, .blocks_kept = 64, .blocks_per_read = 16});
    for (int64_t index = 0; index * 10 < file.bytes; index += stride) {
      int checks = 0;
      cache.get(file, index, [&](auto) { ++checks; });
      const BlockCache::Block block = cache.get(file, index, [&](auto) { ++checks; });
      ASSERT_EQ(checks, 1);
      ASSERT_EQ(std::ssize(*block), std::min<int64_t>(10, file.bytes - index * 10));
      ASSERT_EQ(block->front(), std::byte(index * 10 % 251));
    }
  };
  read_every(1, {"a", 1595});
  EXPECT_EQ(requests().size(), 10);
  EXPECT_EQ(bytes_served.exchange(0), 1595);
  read_every(50, {"a", 100'000});
  EXPECT_LT(bytes_served, 2 * 2000);
}

}  // namespace
}  // namespace trireme::test
