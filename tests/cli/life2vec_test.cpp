// The encoder of life sequences, through the program. tools/make_life2vec_goldens.py stored what PyTorch computes.

#include <fmt/format.h>

#include <array>
#include <numeric>

#include <algorithm>

#include "cli/objective_goldens.h"
#include "data/files/hdf5_array.h"

namespace trireme::test {
namespace {

class Life2vecOracle : public ObjectiveGoldens, public ::testing::WithParamInterface<const char*> {};

TEST_P(Life2vecOracle, LossesAndEveryGradientInEveryLayout) {
  for (const Words& layout : {Words{}, Words{"--ranks=2", "parallel.zero=0", "train.microbatch_tokens=40"},
                              Words{"--ranks=3", "parallel.zero=3", "parallel.recompute=full"},
                              Words{"--ranks=2", "parallel.pipeline=2", "parallel.offload=optimizer"}}) {
    SCOPED_TRACE(layout.size() > 1 ? layout[1] : "one rank");
    ASSERT_TRUE(run(job(GetParam()) + layout + Words{"--overwrite=always"}).exited(0));
    expect_same_as_oracle(GetParam());
  }
}

TEST_P(Life2vecOracle, Vectors) {
  const fs::path model = golden("objectives") / GetParam();
  for (const std::string pooling : {"first", "mean"}) {
    ASSERT_TRUE(run({"embed", model, "--input", golden("objectives/lives/people.h5"), "--output=out.jsonl",
                     "--precision=fp32", "--pooling", pooling})
                    .exited(0));
    const std::vector<Json> rows = json_lines(read_file(folder_ / "out.jsonl"));
    for (int64_t row = 0; const Json& wanted : Json::read(model / "expected.json", "unused")[pooling].items()) {
      EXPECT_EQ(rows.at(row)["sequence_id"].integer(), 1'000'000 + row);
      const std::vector<Json> values = rows.at(row++)["embedding"].items();
      for (size_t i = 0; const Json& value : wanted.items()) EXPECT_NEAR(values.at(i++).number(), value.number(), 1e-5);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Goldens, Life2vecOracle,
                         ::testing::Values("life2vec", "life2vec_softmax", "life2vec_days", "life2vec_recipe"),
                         [](const auto& each) { return each.param; });

class Life2vec : public ObjectiveGoldens {
 protected:
  using Shapes = std::map<std::string, std::vector<hsize_t>>;

  Values exported(const std::string& output = "out") const {
    return values_in(folder_ / output / "model/model.safetensors");
  }

  // Every value is 1.
  void write_arrays(const Shapes& shapes) const {
    const Hdf5Handle file(H5Fcreate((folder_ / "odd.h5").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    for (const auto& [name, shape] : shapes) {
      const Hdf5Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
      const Hdf5Handle array(
          H5Dcreate2(*file, name.c_str(), H5T_NATIVE_INT64, *space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      const std::vector<int64_t> ones(H5Sget_simple_extent_npoints(*space), 1);
      H5Dwrite(*array, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, ones.data());
    }
  }

  std::string features_ = "transformer.encoders.0.attention.attention.fast_attention.projection_matrix";
  Values source_ = values_in(golden("objectives/life2vec/model.safetensors"));
};

TEST_F(Life2vec, ThePresetsHaveTheirPublishedSizes) {
  const fs::path examples = golden("../../examples/life-sequences");
  for (const auto& [preset, count] : {std::pair{"small", 3'431'734},
                                      {"default", 8'747'348},
                                      {"medium", 8'747'348},
                                      {"medium2x", 14'793'280},
                                      {"large", 46'469'986}}) {
    const Outcome plan = run({"plan", examples / fmt::format("{}.yaml", preset), "model.tokenizer=null", "--json",
                              fmt::format("model.config.vocab_size={}", count == 3'431'734 ? 11'726 : 2'918)});
    ASSERT_TRUE(plan.exited(0));
    EXPECT_EQ(plan.json()["parameters"].integer(), count);
  }
}

TEST_F(Life2vec, StartsAsPyTorchDoesWithOrthogonalFeatures) {
  ASSERT_TRUE(
      run(job("life2vec") + Words{"model.init=random", "model.config.hidden_ff=400", "optimizer.lr=0"}).exited(0));
  const Values values = exported();
  for (const auto& [name, bound] : {std::pair{"embedding.token.weight", 0.01},
                                    {"encoders.1.position_wise.ff2hidden.weight", 0.05},
                                    {"encoders.1.position_wise.hidden2ff.bias", 1 / std::sqrt(15.0)},
                                    {"encoders.1.attention_sublayer.norm.weights", 0}}) {
    EXPECT_NEAR(std::ranges::max(values.at(std::string("transformer.") + name)), bound, bound / 20) << name;
  }
  EXPECT_FLOAT_EQ(values.at("mlm_decoder.g")[0], std::sqrt(15.0F));
  const float* rows = values.at(features_).data();
  EXPECT_NEAR(std::inner_product(rows + 25, rows + 30, rows + 45, 0.0), 0, 1e-5);
  EXPECT_GT(std::abs(std::inner_product(rows, rows + 5, rows + 25, 0.0)), 1e-3);
}

// An epoch is 10 updates.
TEST_F(Life2vec, EachEpochDrawsItsFeaturesAndShipsThoseThatItTrainedWith) {
  const Words base = {"checkpoint.every=1ba", "train.precision=bf16"};
  ASSERT_TRUE(run(job("life2vec", "train", "whole") + base + Words{"train.duration=12ba"}).exited(0));
  EXPECT_NE(exported("whole").at(features_), source_.at(features_));
  ASSERT_TRUE(run(job("life2vec") + base + Words{"train.duration=10ba"}).exited(0));
  EXPECT_EQ(exported().at(features_), source_.at(features_));
  for (const char* duration : {"train.duration=11ba", "train.duration=12ba"})
    ASSERT_TRUE(run(job("life2vec") + base + Words{duration}).exited(0, {"resuming"}));
  EXPECT_EQ(weights(), weights("whole"));

  const Outcome scored =
      run(job("life2vec", "eval") + Words{"model.source=out/model", "train.precision=bf16", "--json"});
  EXPECT_NEAR(scored.json()["loss"].number(), status()["eval_loss"].number(), 1e-6);
  EXPECT_TRUE(mentions(read_file(folder_ / "out/model/modeling_life2vec.py"), {"class Life2Vec"}));
  ASSERT_TRUE(run(job("life2vec", "train", "sharded") + base +
                  Words{"train.duration=11ba", "--ranks=2", "parallel.zero=3", "parallel.offload=optimizer"})
                  .exited(0));
  EXPECT_EQ(exported("sharded").at(features_), exported().at(features_));
}

// Rounded to bf16, a weight would shift the phase of a late day by a good part of a turn.
TEST_F(Life2vec, TheTimesWeightsStayInFp32) {
  const Words narrow = {"train.precision=bf16", "train.master_dtype=bf16", "train.gradient_dtype=bf16",
                        "export.dtype=bf16", "optimizer.lr=0"};
  const double wanted =
      Json::read(golden("objectives/life2vec/expected.json"), "unused")["steps"].items()[0]["loss"].number();
  for (const Words& layout : {Words{}, Words{"--ranks=2", "parallel.zero=3", "parallel.offload=all"}}) {
    ASSERT_TRUE(run(job("life2vec") + narrow + layout + Words{"--overwrite=always"}).exited(0));
    EXPECT_EQ(exported().at("transformer.embedding.abspos.w"), source_.at("transformer.embedding.abspos.w"));
    EXPECT_NEAR(events("step")[0]["loss"].number(), wanted, 2e-3 * wanted);
  }
}

TEST_F(Life2vec, AnArrayThatIsMissingOrMisshapenIsNamedWithBothShapes) {
  const Shapes good = {{"input_ids", {9, 4, 12}},
                       {"padding_mask", {9, 12}},
                       {"target_pos", {9, 5}},
                       {"target_tokens", {9, 5}},
                       {"target_cls", {9}}};
  const auto with = [&](const std::string& name, const std::vector<hsize_t>& shape) {
    Shapes shapes = good;
    shapes[name] = shape;
    if (shape.empty()) shapes.erase(name);
    write_arrays(shapes);
    return run(job("life2vec", "data") + Words{"data.train=odd.h5"});
  };
  EXPECT_TRUE(with("target_cls", {9}).exited(0));
  EXPECT_TRUE(with("target_cls", {}).exited(2, {"odd.h5", "'target_cls'", "[9, 4, 12]", "[9]"}));
  EXPECT_TRUE(with("padding_mask", {}).exited(2, {"'padding_mask'", "[9, 12]"}));
  EXPECT_TRUE(with("target_cls", {9, 1}).exited(2, {"target_cls", "[9, 1]", "[9]"}));
  EXPECT_TRUE(with("input_ids", {9, 3, 12}).exited(2, {"input_ids", "[9, 3, 12]", "[rows, 4, length]"}));
  EXPECT_TRUE(with("input_ids", {9, 12, 4}).exited(2, {"[9, 12, 4]", "[rows, 4, length]"}));
  EXPECT_TRUE(with("padding_mask", {8, 12}).exited(2, {"padding_mask", "[8, 12]", "[9, 12]"}));
  EXPECT_TRUE(with("target_tokens", {9, 6}).exited(2, {"target_tokens", "[9, 6]", "[9, 5]"}));
}

TEST_F(Life2vec, PeopleKeepIdsThatAreTextsOrHashes) {
  const auto ids_after = [&](hid_t type, const void* ids) {
    write_arrays({{"input_ids", {2, 4, 12}}, {"padding_mask", {2, 12}}});
    {
      const hsize_t rows = 2;
      const Hdf5Handle file(H5Fopen((folder_ / "odd.h5").c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
      const Hdf5Handle array(H5Dcreate2(*file, "sequence_id", type, *Hdf5Handle(H5Screate_simple(1, &rows, nullptr)),
                                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      H5Dwrite(*array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, ids);
    }
    EXPECT_TRUE(run({"embed", golden("objectives/life2vec"), "--input=odd.h5", "--output=out.jsonl"}).exited(0));
    Words found;
    for (const Json& row : json_lines(read_file(folder_ / "out.jsonl"))) found.push_back(row["sequence_id"].string());
    return found;
  };
  const Hdf5Handle text(H5Tcopy(H5T_C_S1));
  H5Tset_size(*text, 3);
  EXPECT_EQ(ids_after(*text, "007ab"), (Words{"007", "ab"}));
  H5Tset_size(*text, H5T_VARIABLE);
  EXPECT_EQ(ids_after(*text, std::array{"p1", "person 2"}.data()), (Words{"p1", "person 2"}));
  EXPECT_EQ(ids_after(H5T_NATIVE_UINT64, std::array<uint64_t, 2>{5, UINT64_MAX}.data()),
            (Words{"5", "18446744073709551615"}));
}

TEST_F(Life2vec, PaddingWithNoMaskIsRefusedInAnyFormat) {
  folder_.write("rows.jsonl", R"({"input_ids": [[1, 9, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]})");
  EXPECT_TRUE(run({"embed", golden("objectives/life2vec"), "--input=rows.jsonl", "--output=out.h5"})
                  .exited(2, {"rows.jsonl:1", "padding_mask"}));
}

TEST_F(Life2vec, TheVocabularyIsReadAsSpreadsheetsSaveIt) {
  const auto shown = [&](const std::string& table) {
    folder_.write("vocab.csv", table);
    return run(job("life2vec", "data") + Words{"model.tokenizer=vocab.csv"});
  };
  std::string table = read_file(golden("objectives/lives/vocab.csv"));
  const std::string clean = shown(table).out;
  EXPECT_TRUE(mentions(clean, {"EMPLOYER_", "target_cls: 0"}));
  std::ranges::replace(table, ',', ';');
  EXPECT_EQ(shown("Our codes\r\n\r\ntoken;category;id" + table.substr(table.find('\n')) + ";;\n").out, clean);
  EXPECT_TRUE(shown(table + "NEW;GENERAL;7\n").exited(2, {"vocab.csv:", "the id 7"}));
  EXPECT_TRUE(shown("TOKEN,CATEGORY\n[PAD],GENERAL\n").exited(2, {"vocab.csv", "ID"}));
}

TEST_F(Life2vec, WhatItCannotDoIsRefusedByName) {
  const auto with = [&](const Words& more) { return run(job("life2vec") + more); };
  EXPECT_TRUE(with({"--ranks=3", "parallel.tensor=3"}).exited(2, {"parallel.tensor", "global heads"}));
  EXPECT_TRUE(with({"model.config.norm_type=pre_norm"}).exited(2, {"norm_type"}));
  EXPECT_TRUE(with({"model.config.zeroed_token_ids=[0, 999]"}).exited(2, {"zeroed_token_ids", "999"}));
  EXPECT_TRUE(with({"optimizer.no_decay=[tokn]"}).exited(2, {"optimizer.no_decay", "tokn"}));
  EXPECT_TRUE(with({"schedule.name=one_cycle"}).exited(2, {"schedule.warmup"}));
  EXPECT_TRUE(
      run({"embed", golden("objectives/life2vec"), "--input", golden("objectives/lives/train.h5"), "--output=out.h5"})
          .exited(2, {"masked for training"}));
}

}  // namespace
}  // namespace trireme::test
