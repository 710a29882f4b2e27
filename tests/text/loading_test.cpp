#include "base/log.h"
#include "goldens.h"
#include "text/steps/pattern.h"

namespace trireme::test {
namespace {

using namespace tokenization;

Tokenizer load_changed(const char* pointer, const char* value) {
  return load_text(changed_form("byte_fallback", {{pointer, nlohmann::json::parse(value)}}));
}

::testing::AssertionResult refuses_change(const char* pointer, const char* value,
                                          std::initializer_list<std::string_view> parts) {
  return refuses([&] { load_changed(pointer, value); }, parts);
}

TEST(Loading, AFolderWithoutTheFileSaysWhatToDo) {
  const TempFolder folder;
  EXPECT_TRUE(refuses([&] { Tokenizer::load(folder / "absent"); }, {"absent"}));
  EXPECT_TRUE(refuses([&] { Tokenizer::load(folder.path()); }, {"no tokenizer.json", "model.tokenizer"}));
}

TEST(Loading, BrokenDocumentsNameThePlace) {
  EXPECT_TRUE(refuses([] { load_text(""); }, {"tokenizer.json:1", "not valid JSON"}));
  EXPECT_TRUE(refuses([] { load_text("{\n\"model\": {\n\"vocab\": {\"a\""); }, {"tokenizer.json:3", "download"}));
  EXPECT_TRUE(refuses([] { load_text("version https://git-lfs.github.com/spec/v1"); }, {"git lfs pull"}));
  EXPECT_TRUE(refuses([] { load_text("[]"); }, {"tokenizer.json", "expected an object"}));
  EXPECT_TRUE(refuses([] { load_text("{}"); }, {"tokenizer.json: model", "missing"}));
  EXPECT_TRUE(refuses([] { load_text(R"({"model": {"vocab": {"a": 0, "a": 1}}})"); }, {"vocab[\"a\"]", "twice"}));
}

TEST(Loading, BrokenValuesNameThePlace) {
  EXPECT_TRUE(refuses_change("/model/vocab", "[]", {"tokenizer.json: model.vocab", "expected an object"}));
  EXPECT_TRUE(refuses_change("/model/vocab/a", "-1", {"model.vocab[\"a\"]", "found -1"}));
  EXPECT_TRUE(refuses_change("/model/vocab/a", "2000000000", {"model.vocab[\"a\"]", "16,777,215"}));
  EXPECT_TRUE(refuses_change("/model/vocab/a", "1", {"model.vocab[\"a\"]", "already belongs to \"<s>\""}));
  EXPECT_TRUE(refuses_change("/model/merges", "null", {"model.merges", "expected a list"}));
  EXPECT_TRUE(refuses_change("/model/merges/3", R"("a b c")", {"model.merges[3]", "expected two tokens"}));
  EXPECT_TRUE(refuses_change("/model/merges/3", R"(["a", 1])", {"model.merges[3]", "expected two tokens"}));
  EXPECT_TRUE(refuses_change("/model/merges/4", R"("q z")", {"model.merges[4]", "\"qz\" is not in model.vocab"}));
  EXPECT_TRUE(refuses_change("/added_tokens/1/content", "7", {"added_tokens[1].content", "expected a string"}));
  EXPECT_TRUE(refuses_change("/post_processor/special_tokens/<s>/ids/0", "9000", {"<s>.ids[0]", "beyond"}));
  EXPECT_TRUE(refuses_change("/decoder/decoders/3/content", R"("ab")", {"decoders[3].content", "one character"}));
}

TEST(Loading, WhatIsNotImplementedIsRefusedByName) {
  EXPECT_TRUE(refuses_change("/model/type", R"("Morfessor")", {"model.type", "Morfessor", "BPE", "input_ids"}));
  EXPECT_TRUE(refuses_change("/model/dropout", "0.1", {"model.dropout", "null"}));
  EXPECT_TRUE(refuses_change("/model/continuing_subword_prefix", R"("##")", {"continuing_subword_prefix", "##"}));
  EXPECT_TRUE(refuses_change("/model/end_of_word_suffix", R"("</w>")", {"end_of_word_suffix", "</w>"}));
  EXPECT_TRUE(refuses_change("/normalizer/normalizers/1/type", R"("Nmt")", {"normalizers[1].type", "Nmt", "NFC"}));
  EXPECT_TRUE(refuses_change("/pre_tokenizer", R"({"type": "FixedLength"})", {"pre_tokenizer.type", "FixedLength"}));
  EXPECT_TRUE(refuses_change("/post_processor/type", R"("Other")", {"post_processor", "Other"}));
  EXPECT_TRUE(refuses_change("/post_processor/single", "[]", {"post_processor.single", "0 times"}));
  EXPECT_TRUE(refuses_change("/decoder/type", R"("CTC")", {"decoder.type", "CTC"}));
  EXPECT_TRUE(refuses_change("/decoder/decoders/3/stop", "1", {"decoders[3].stop", "not supported"}));
  EXPECT_TRUE(refuses_change("/decoder/decoders/0/type", R"("Fuse")", {"decoders[1]", "after Fuse"}));
  const char* late_first = R"({"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true},
                               {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}]})";
  EXPECT_TRUE(refuses_change("/pre_tokenizer", late_first, {"pretokenizers[1].prepend_scheme", "after another"}));
}

TEST(Loading, RegexSyntaxThatWouldChangeItsMeaningIsRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(\d{1,3}+)", "{1,3}+"}, {"a{2}?", "{2}?"},    {"a{,2}", "{,2}"},      {R"(a\h)", "\\h"}, {"[a[b]]", "[b"},
      {"[a&&b]", "&&"},          {"(?m:.)", "(?m"},    {R"([\W])", "\\W"},     {"a(?i)b", "(?i"}, {R"(\xe9)", "\\x"},
      {"(a", "parenthesis"},     {"\\p{L", "compile"}, {"\\p{Word}", "script"}};
  for (const auto& entry : cases) {
    EXPECT_TRUE(refuses([&] { Pattern::regex(entry.first, "pattern.Regex"); }, {"pattern.Regex", entry.second}));
  }
}

TEST(Loading, SettingsThatChangeNothingAreAccepted) {
  const Ids expected = encoded(load_form("byte_fallback"), "the sea");
  EXPECT_EQ(encoded(load_changed("/truncation", R"({"max_length": 1})"), "the sea"), expected);
  EXPECT_EQ(encoded(load_changed("/padding", R"({"strategy": {"Fixed": 64}})"), "the sea"), expected);
  EXPECT_EQ(encoded(load_changed("/model/dropout", "0.0"), "the sea"), expected);
  EXPECT_EQ(encoded(load_changed("/model/end_of_word_suffix", R"("")"), "the sea"), expected);
  EXPECT_EQ(encoded(load_changed("/model/type", "null"), "the sea"), expected);
}

TEST(Loading, AnAbsentUnknownTokenFailsOnlyWhenNeeded) {
  const Tokenizer tokenizer = load_text(R"({"model": {"vocab": {"a": 0, "b": 5}, "merges": [], "unk_token": "?"}})");
  EXPECT_EQ(encoded(tokenizer, "ab"), (Ids{0, 5}));
  EXPECT_TRUE(refuses([&] { encoded(tokenizer, "abc"); }, {"model.unk_token", "\"?\""}));
}

TEST(Loading, IdsMayHaveGaps) {
  const Tokenizer tokenizer = load_text(R"({"model": {"vocab": {"a": 0, "b": 5}, "merges": []}})");
  EXPECT_EQ(tokenizer.size(), 6);
  EXPECT_EQ(tokenizer.token_id("b"), 5);
  EXPECT_EQ(tokenizer.token_text(5), "b");
  EXPECT_EQ(tokenizer.token_text(3), "");
  EXPECT_EQ(tokenizer.decode(Ids{-1, 0, 3, 5, 6}), "a b");
}

class SpecialTokenFiles : public ::testing::Test {
 protected:
  Tokenizer load(std::string_view config, std::string_view map) const {
    folder_.write("tokenizer.json", read_file(golden("tokenizers/byte_fallback/tokenizer.json")));
    folder_.write("tokenizer_config.json", config);
    folder_.write("special_tokens_map.json", map);
    return Tokenizer::load(folder_.path());
  }

  TempFolder folder_;
};

TEST_F(SpecialTokenFiles, TheMapOverridesOnlyAnOlderConfig) {
  const std::string_view map = R"({"eos_token": {"content": "</s>"}})";
  EXPECT_EQ(load(R"({"eos_token": "<unk>"})", map).eos(), 2);
  EXPECT_EQ(load(R"({"eos_token": "<unk>", "added_tokens_decoder": {}})", map).eos(), 0);
  EXPECT_EQ(load(R"({"bos_token": null})", map).bos(), std::nullopt);
}

TEST_F(SpecialTokenFiles, TokensThatOnlyAConfigHasAreAdded) {
  folder_.write("added_tokens.json", R"({"<b>": 501, "<a>": 500})");
  const Tokenizer tokenizer = load(R"({"pad_token": "[PAD]", "extra_special_tokens": {"image_token": "<img>"}})",
                                   R"({"additional_special_tokens": ["<b>", "<c>"]})");
  EXPECT_EQ(encoded(tokenizer, "<a><b>[PAD]<img><c>"), (Ids{500, 501, 502, 503, 504}));
  EXPECT_EQ(tokenizer.pad(), 502);
  EXPECT_EQ(tokenizer.named_token("image_token"), 503);
  EXPECT_EQ(Ids(tokenizer.special_ids().begin(), tokenizer.special_ids().end()), (Ids{0, 1, 2, 501, 502, 503, 504}));
}

TEST_F(SpecialTokenFiles, MistakesNameTheFile) {
  EXPECT_TRUE(refuses([&] { load(R"({"eos_token": "<end>"})", "{}"); }, {"tokenizer_config.json: eos_token", "<end>"}));
  EXPECT_TRUE(refuses([&] { load("{}", "{"); }, {"special_tokens_map.json:1", "not valid JSON"}));
}

TEST_F(SpecialTokenFiles, ThePostProcessorOverrulesTheFlagsWithAWarning) {
  const log::ToFile file(folder_ / "log");
  const Tokenizer tokenizer = load(R"({"add_bos_token": false, "add_eos_token": true, "eos_token": "</s>"})", "{}");
  EXPECT_EQ(tokenizer.prefix().size(), 1);
  EXPECT_TRUE(tokenizer.suffix().empty());
  EXPECT_TRUE(mentions(read_file(folder_ / "log"), {"add_bos_token: ignored", "add_eos_token: ignored"}));
}

}  // namespace
}  // namespace trireme::test
