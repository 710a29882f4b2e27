#include "cli/program.h"
#include "store/storage.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

using S3Inputs = Program;

void upload(const fs::path& folder, const std::string& url) {
  const std::unique_ptr<Storage> from = open_storage(folder);
  const std::unique_ptr<Storage> to = open_storage(url);
  for (const StoredFile& file : from->list("")) to->write(file.name, from->read_all(file));
}

TEST_F(S3Inputs, TrainAsFromADiskAndAfterPrepareWithNoServer) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  S3Server server;
  fs::create_directory(folder_ / "inputs");
  fs::copy(golden("models/llama2"), folder_ / "inputs/sharded model");
  folder_.write("inputs/words/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nrow\nyour\nboat\ndown\nstream\n");
  folder_.write("inputs/data/train-1.jsonl", "{\"text\": \"row row row your boat\"}\n{\"text\": \"down stream\"}\n");
  folder_.write("inputs/data/train-2.jsonl", "{\"text\": \"boat down stream\"}\n{\"text\": \"row your boat\"}\n");
  folder_.write("inputs/data/test/all.csv", "text,n\nrow down stream,1\n");
  upload(folder_ / "inputs", "s3://bucket/inputs");

  const auto job = [](const std::string& command, const std::string& root, const std::string& output) {
    return Words{command,
                 golden("models/job.json").string(),
                 "model.source=" + root + "/sharded model",
                 "model.tokenizer=" + root + "/words",
                 "data.train=" + root + "/data/train-*.jsonl",
                 "data.eval=" + root + "/data/test",
                 "train.duration=2ba",
                 "output=" + output};
  };
  const Words two_ranks = {"--ranks", "2"};
  ASSERT_TRUE(run(job("train", "inputs", "disk") + two_ranks).exited(0));
  ASSERT_TRUE(run(job("train", "s3://bucket/inputs", "online") + two_ranks).exited(0));
  EXPECT_TRUE(weights("online") == weights("disk"));
  EXPECT_EQ(events("eval", "online").back()["loss"].number(), events("eval", "disk").back()["loss"].number());

  folder_.write("bad/data/train-1.jsonl", "{\"text\": \"row\"}\n{\"text\": oops}\n");
  upload(folder_ / "bad", "s3://bucket/bad");
  EXPECT_TRUE(run(job("prepare", "s3://bucket/inputs", "unused") + Words{"data.train=s3://bucket/bad/data"})
                  .exited(2, {"s3://bucket/bad/data/train-1.jsonl:2"}));

  fs::remove_all(server.environment().home / "cache");
  ASSERT_TRUE(run(job("prepare", "s3://bucket/inputs", "unused")).exited(0));
  server.kill();
  server.environment().forget_keys();
  ASSERT_TRUE(run(job("train", "s3://bucket/inputs", "offline") + two_ranks).exited(0, {"using the cached copy"}));
  EXPECT_TRUE(weights("offline") == weights("disk"));
  EXPECT_EQ(read_file(folder_ / "offline/model/vocab.txt"), read_file(folder_ / "inputs/words/vocab.txt"));
}

}  // namespace
}  // namespace trireme::test
