// `trireme embed`. tools/make_embedding_goldens.py stored what Transformers computes.

#include <fmt/format.h>

#include <cmath>

#include "cli/program.h"
#include "data/files/hdf5_array.h"

namespace trireme::test {
namespace {

class Embed : public Program {
 protected:
  Outcome embed(const std::string& model, const Words& more, const std::string& output = "out.jsonl") const {
    return run(Words{"embed", model, "--precision=fp32", "--output=" + output} + more);
  }
  std::vector<Json> written(const std::string& name = "out.jsonl") const {
    return json_lines(read_file(folder_ / name));
  }

  // The golden BERT that has a classifier, with a tokenizer.
  std::string text_model() const {
    fs::copy(golden("tokenizers/word_piece"), folder_ / "model");
    fs::copy(golden("objectives/bert"), folder_ / "model",
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    return "model";
  }

  // More than one round of them, of many lengths.
  void write_rows(int count) const {
    std::string rows;
    for (int i = 0; i < count; ++i) {
      rows += fmt::format(R"({{"sequence_id": {}, "input_ids": [5)", 9'000'000'000 + i);
      for (int t = 0; t < i % 23; ++t) rows += fmt::format(", {}", (i + t) % 60);
      rows += "]}\n";
    }
    folder_.write("rows.jsonl", rows);
  }

  static void expect_near(const Json& actual, const Json& wanted, double tolerance) {
    const std::vector<Json> values = actual.items();
    for (size_t i = 0; const Json& value : wanted.items())
      EXPECT_NEAR(values.at(i++).number(), value.number(), tolerance);
  }

  std::string llama_ = golden("models/llama3_2");
};

TEST_F(Embed, EveryFamilyPoolsAsTransformersDoes) {
  folder_.write("rows.jsonl", "{\"input_ids\": [7, 7]}\n{\"input_ids\": [5, 9, 33, 2, 61, 17, 40]}\n");
  const Json expected = Json::read(golden("models/pooled.json"), "unused");
  ASSERT_GT(expected.keys().size(), 30);
  for (const std::string& model : expected.keys()) {
    for (const std::string& pooling :
         model == "bert" || model == "qwen3" ? Words{"first", "mean", "last"} : Words{"mean"}) {
      SCOPED_TRACE(model + " " + pooling);
      ASSERT_TRUE(embed(golden("models") / model, {"--input=rows.jsonl", "--pooling=" + pooling}).exited(0));
      EXPECT_EQ(written().at(1)["row"].integer(), 1);
      expect_near(written().at(1)["embedding"], expected[model][pooling], 2e-5);
    }
  }
}

TEST_F(Embed, AnEmptyTextIsARowAndASliceKeepsItsRowsNumbers) {
  folder_.write("rows.csv", "text\r\nthe cat\r\n\"\"\r\n\r\na dog\r\n");
  ASSERT_TRUE(embed(text_model(), {"--input=rows.csv"}, "all.jsonl").exited(0));
  ASSERT_EQ(written("all.jsonl").size(), 3);
  ASSERT_TRUE(embed("model", {"--input=rows.csv", "data.eval_rows=-1:"}).exited(0));
  EXPECT_EQ(written().at(0)["row"].integer(), 2);
  expect_near(written().at(0)["embedding"], written("all.jsonl")[2]["embedding"], 1e-5);
}

TEST_F(Embed, RanksKeepTheOrderAndTheIds) {
  write_rows(5000);
  ASSERT_TRUE(embed(llama_, {"--input=rows.jsonl"}, "one.jsonl").exited(0, {"pooling: last", "5,000 rows"}));
  ASSERT_TRUE(embed(llama_, {"--input=rows.jsonl", "--ranks=3"}).exited(0));
  const std::vector<Json> alone = written("one.jsonl");
  const std::vector<Json> shared = written();
  ASSERT_EQ(shared.size(), 5000);
  for (int64_t i = 0; i < 5000 && !HasFailure(); ++i) {
    EXPECT_EQ(shared[i]["sequence_id"].integer(), 9'000'000'000 + i);
    expect_near(shared[i]["embedding"], alone[i]["embedding"], 1e-5);
  }
}

TEST_F(Embed, MemoryDoesNotGrowWithTheRows) {
  const ScopedVariable threads("OMP_NUM_THREADS", "1");  // each takes a while to fill its own heap
  const auto peak = [&](int rows) {
    std::string lines;
    for (int i = 0; i < rows; ++i) lines += fmt::format("{{\"id\": {}, \"input_ids\": [5]}}\n", i);
    folder_.write("rows.jsonl", lines);
    return embed(llama_, {"--input=rows.jsonl", "--json"}, "out.h5").json()["peak_resident_bytes"].integer();
  };
  if (kHasSanitizers) GTEST_SKIP() << "the sanitizers hold on to freed memory";
  EXPECT_LT(peak(200'000) - peak(40'000), 8 << 20);
}

TEST_F(Embed, Hdf5AndParquetHoldTheSameAsJson) {
  write_rows(3000);
  for (const char* name : {"out.jsonl", "out.h5"}) ASSERT_TRUE(embed(llama_, {"--input=rows.jsonl"}, name).exited(0));
  const Json last = written().back();
  const Hdf5Handle file(H5Fopen((folder_ / "out.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  std::vector<int64_t> ids(3000);
  std::vector<float> vectors(3000 * last["embedding"].items().size());
  H5Dread(*Hdf5Handle(H5Dopen2(*file, "sequence_id", H5P_DEFAULT)), H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT,
          ids.data());
  H5Dread(*Hdf5Handle(H5Dopen2(*file, "embedding", H5P_DEFAULT)), H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT,
          vectors.data());
  EXPECT_EQ(ids.back(), last["sequence_id"].integer());
  EXPECT_EQ(vectors.back(), static_cast<float>(last["embedding"].items().back().number()));

  const Outcome parquet = embed(llama_, {"--input=rows.jsonl"}, "out.parquet");
  if (parquet.err.find("built with Apache Arrow") != std::string::npos) GTEST_SKIP() << "Parquet needs Apache Arrow";
  // Read back, with each row's vector as its id.
  const std::string as_id =
      R"(data.template.row={{ {'input_ids': [5], 'id': [sequence_id, embedding[-1]]} | tojson }})";
  ASSERT_TRUE(embed(llama_, {"--input=out.parquet", as_id}, "again.jsonl").exited(0));
  const std::vector<Json> read = Json::parse(written("again.jsonl").at(2999)["id"].string(), "id", "").items();
  EXPECT_EQ(read[0].integer(), ids.back());
  EXPECT_FLOAT_EQ(static_cast<float>(read[1].number()), vectors.back());
}

TEST_F(Embed, TheModelsOwnFilesChooseThePoolingAndTheLength) {
  const std::string model = text_model();
  folder_.write("rows.csv", "Texts\n\nID;Text\n007;the cat sees a red dog\n008;\n");
  ASSERT_TRUE(embed(model, {"--input=rows.csv", "--pooling=first", "data.max_length=4"}, "plain.jsonl").exited(0));
  const Json plain = written("plain.jsonl").at(0)["embedding"];
  double squares = 0;
  for (const Json& value : plain.items()) squares += value.number() * value.number();

  const std::string modules =
      R"([{"path": "", "type": "st.Transformer"}, {"path": "1_Pooling", "type": "st.Pooling"}, {"path": "2", "type": "st.)";
  folder_.write("model/modules.json", modules + R"(Normalize"}])");
  folder_.write("model/1_Pooling/config.json",
                R"({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})");
  folder_.write("model/sentence_bert_config.json", R"({"max_seq_length": 4})");
  ASSERT_TRUE(embed(model, {"--input=rows.csv"}).exited(0, {"first, then normalised", "cut 1 row"}));
  EXPECT_EQ(written().at(0)["id"].string(), "007");
  EXPECT_EQ(written().at(1)["id"].string(), "008");
  EXPECT_NEAR(written().at(0)["embedding"].items()[0].number(), plain.items()[0].number() / std::sqrt(squares), 1e-6);

  folder_.write("model/1_Pooling/config.json", R"({"pooling_mode": "max"})");
  EXPECT_TRUE(embed(model, {"--input=rows.csv"}).exited(2, {"max", "--pooling"}));
  folder_.write("model/modules.json", modules + R"(Dense"}])");
  EXPECT_TRUE(embed(model, {"--input=rows.csv", "--pooling=mean"}).exited(2, {"modules.json", "Dense"}));
}

TEST_F(Embed, TheOutputAppearsWholeOrNotAtAll) {
  write_rows(5000);
  folder_.write("rows.jsonl", read_file(folder_ / "rows.jsonl") + "{\"sequence_id\": 1, \"input_ids\": [999]}\n");
  folder_.write("vectors/out.h5", "earlier");
  for (const char* ranks : {"--ranks=1", "--ranks=2"}) {
    EXPECT_TRUE(embed(llama_, {"--input=rows.jsonl", ranks}, "vectors/out.h5").exited(2, {"rows.jsonl:5001", "999"}));
    EXPECT_EQ(read_file(folder_ / "vectors/out.h5"), "earlier");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "vectors"), {}), 1);
  }
  EXPECT_TRUE(embed(llama_, {"--input=rows.jsonl"}, "rows.jsonl").exited(2, {"among the inputs"}));
  EXPECT_TRUE(embed(llama_, {"--input=rows.jsonl"}, "out.csv").exited(2, {".parquet, .h5 or .jsonl"}));
  EXPECT_TRUE(embed(llama_, {"--input=rows.jsonl", "--id=person"}).exited(2, {"rows.jsonl:1", "person"}));
  folder_.write("bare.jsonl", "{\"input_ids\": [999]}\n{\"input_ids\": [5]}\n");
  EXPECT_TRUE(embed(llama_, {"--input=bare.jsonl", "data.skip_bad_rows=true"}).exited(2, {"left out", "--id"}));
  EXPECT_FALSE(fs::exists(folder_ / "out.jsonl"));
}

TEST_F(Embed, ARunAndItsCheckpointGiveTheVectorsOfItsExport) {
  write_rows(3);
  for (const Words& form : {Words{}, Words{"model.lora={}"}}) {
    ASSERT_TRUE(run(golden_job("train", "run", "llama3_1") + form + Words{"export.dtype=fp32", "--overwrite=always"})
                    .exited(0));
    ASSERT_TRUE(embed("run", {"--input=rows.jsonl"}, "exported.jsonl").exited(0));
    ASSERT_TRUE(embed("run/checkpoints", {"--input=rows.jsonl"}).exited(0));
    expect_near(written().at(2)["embedding"], written("exported.jsonl").at(2)["embedding"], 1e-5);
  }
}

}  // namespace
}  // namespace trireme::test
