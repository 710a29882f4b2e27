// S3's settings, keys and signatures.

#include "s3_mock.h"
#include "store/digest.h"
#include "store/s3/address.h"
#include "store/s3/signature.h"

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

}  // namespace
}  // namespace trireme::test
