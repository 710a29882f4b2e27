// S3's addresses, and its client against a server that misbehaves.

#include "base/pulse.h"
#include "s3_mock.h"
#include "store/block_cache.h"
#include "store/digest.h"
#include "store/s3/address.h"
#include "store/s3/upload.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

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

Reply range(const std::string& which, const std::string& body, size_t cut_after = std::string::npos) {
  return {.status = 206,
          .headers = {{"ETag", "\"one\""}, {"Content-Range", "bytes " + which}},
          .body = body,
          .cut_after = cut_after};
}

const Reply kStarted{.body =
                         "<InitiateMultipartUploadResult><UploadId>a/b+</UploadId></InitiateMultipartUploadResult>"};
const Reply kCompleted{.body = "  \n<?xml version=\"1.0\"?><CompleteMultipartUploadResult/>"};
const Reply kHangUp{.status = 0};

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
