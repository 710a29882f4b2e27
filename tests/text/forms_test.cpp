// The forms other than BPE's tokenizer.json, files as people save them, spans, and export.

#include <algorithm>
#include <map>

#include "base/log.h"
#include "goldens.h"
#include "text/utf8.h"

namespace trireme::test {
namespace {

using Strings = std::vector<std::string>;

Strings all_texts() {
  Strings texts = read_golden("texts.json");
  const Strings more = read_golden("more_texts.json")["texts"];
  texts.insert(texts.end(), more.begin(), more.end());
  return texts;
}

TokenizerSource source_of(std::string_view form) { return TokenizerSource::read(golden("tokenizers") / form); }

std::string file_of(std::string_view form, std::string_view name) { return *source_of(form).find(name); }

Tokenizer load_files(std::vector<TokenizerSource::Entry> files) { return Tokenizer::load({.files = std::move(files)}); }

std::map<std::string, int32_t> ids_by_role(const Tokenizer& tokenizer) {
  std::map<std::string, int32_t> roles;
  for (const NamedToken& token : tokenizer.named_tokens()) roles[token.role] = token.id;
  return roles;
}

void expect_alike(const Tokenizer& actual, const Tokenizer& expected, const Strings& texts = all_texts()) {
  EXPECT_EQ(actual.size(), expected.size());
  EXPECT_EQ(ids_by_role(actual), ids_by_role(expected));
  for (const std::string& text : texts) EXPECT_EQ(with_ends(actual, text), with_ends(expected, text)) << text;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class OtherForm : public ::testing::TestWithParam<const char*> {
 protected:
  TokenizerSource source_ = source_of(GetParam());
  const nlohmann::json expected_ = read_golden(fs::path(GetParam()) / "expected.json");
};

TEST_P(OtherForm, GivesTheIdsOfItsLibrary) {
  const Tokenizer tokenizer = Tokenizer::load(source_);
  const Strings texts = all_texts();
  ASSERT_EQ(texts.size(), expected_["ids"].size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const Ids ids = encoded(tokenizer, texts[i]);
    EXPECT_EQ(digest(ids), expected_["ids"][i].get<uint32_t>()) << texts[i] << ::testing::PrintToString(ids);
    EXPECT_EQ(digest(tokenizer.decode(ids)), expected_["decoded"][i].get<uint32_t>()) << tokenizer.decode(ids);
  }
  EXPECT_EQ(tokenizer.size(), expected_["size"].get<int32_t>());
  EXPECT_EQ(nlohmann::json(ids_by_role(tokenizer)), expected_["named"]);
  EXPECT_EQ(with_ends(tokenizer, ""), expected_["around"].get<Ids>());
  for (const NamedToken& token : tokenizer.named_tokens()) {
    EXPECT_TRUE(std::ranges::binary_search(tokenizer.special_ids(), token.id));
  }
}

TEST_P(OtherForm, AddsTokensAsTransformersDoes) {
  const nlohmann::json more = read_golden("more_texts.json");
  source_.added_tokens = more["added"].get<Strings>();
  const Tokenizer tokenizer = Tokenizer::load(source_);
  Ids added;
  for (const std::string& token : source_.added_tokens) added.push_back(tokenizer.token_id(token).value_or(-1));
  EXPECT_EQ(added, expected_["added"].get<Ids>());
  EXPECT_EQ(tokenizer.size(), expected_["size_with_added"].get<int32_t>());
  const Ids ids = encoded(tokenizer, more["text"].get<std::string>());
  EXPECT_EQ(std::ranges::count(ids, added[0]), 2);
  EXPECT_EQ(ids, expected_.value("ids_with_added", ids));
}

TEST_P(OtherForm, IsExportedAsATokenizerJsonWithTheSameIds) {
  for (const Strings& added : {Strings(), Strings{"<tool>", "oars"}}) {
    source_.added_tokens = added;
    TokenizerSource exported{.files = source_.files_to_export()};
    ASSERT_NE(exported.find("tokenizer.json"), nullptr);
    EXPECT_TRUE(mentions(*exported.find("tokenizer_config.json"), {"tokenizer_class"}));
    expect_alike(Tokenizer::load(exported), Tokenizer::load(source_));
  }
}

TEST_P(OtherForm, SpansAreWholeCharactersInOrder) {
  const Tokenizer tokenizer = Tokenizer::load(source_);
  for (const std::string& text : all_texts()) {
    Ids ids;
    std::vector<TextSpan> spans;
    tokenizer.encode(text, ids, spans);
    ASSERT_EQ(ids, encoded(tokenizer, text));
    ASSERT_EQ(spans.size(), ids.size());
    EXPECT_TRUE(std::ranges::is_sorted(spans, {}, &TextSpan::begin) &&
                std::ranges::is_sorted(spans, {}, &TextSpan::end));
    for (const TextSpan& span : spans) {
      ASSERT_TRUE(span.begin < span.end && span.end <= text.size()) << text;
      EXPECT_EQ(utf8::valid_length(span.of(text)), span.end - span.begin) << text;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Golden, OtherForm,
                         ::testing::Values("word_piece", "word_level", "vocab_uncased", "vocab_cased", "merges_gpt2",
                                           "merges_roberta", "merges_qwen2", "tiktoken", "sentencepiece_llama",
                                           "sentencepiece_bpe", "sentencepiece_unigram"),
                         [](const auto& form) { return form.param; });

TEST(Golden, UnigramInATokenizerJson) {
  const nlohmann::json expected = read_golden("unigram.json");
  const Tokenizer tokenizer = load_text(expected["tokenizer"].dump());
  const Strings texts = read_golden("texts.json");
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(digest(encoded(tokenizer, texts[i])), expected["ids"][i].get<uint32_t>()) << texts[i];
  }
}

// The text of each token, with a bar after it.
std::string cut_up(std::string_view form, std::string_view text) {
  Ids ids;
  std::vector<TextSpan> spans;
  load_form(form).encode(text, ids, spans);
  std::string result;
  for (const TextSpan& span : spans) result += std::string(span.of(text)) + "|";
  return result;
}

TEST(Spans, LeadBackThroughEveryRewriting) {
  EXPECT_EQ(cut_up("vocab_uncased", " R\u00d6W\u200bthe,\t船\u2603 [SEP]"), "R\u00d6W|the|,|船|\u2603|[SEP]|");
  EXPECT_EQ(cut_up("merges_qwen2", "\u212a the<|im_end|>\u00df"), "\u212a| the|<|im_end|>|\u00df|\u00df|");
  EXPECT_EQ(cut_up("sentencepiece_llama", "the the</s>\u00df"), "the| the|</s>|\u00df|\u00df|\u00df|");
  EXPECT_EQ(cut_up("sentencepiece_unigram", "  the\u2603\u2603oar  "), "the|\u2603\u2603|oar|");
  EXPECT_EQ(cut_up("merges_roberta", " the  <mask> the"), " the|  <mask>| the|");
}

TEST(BareFiles, AreTakenForWhatTheyHold) {
  for (const char* form : {"vocab_uncased", "vocab_cased", "merges_gpt2", "merges_roberta", "sentencepiece_llama"}) {
    SCOPED_TRACE(form);
    TokenizerSource source = source_of(form);
    std::erase_if(source.files,
                  [](const TokenizerSource::Entry& file) { return file.name == "tokenizer_config.json"; });
    expect_alike(Tokenizer::load(source), load_form(form));
    expect_alike(load_files(source.files_to_export()), load_form(form));
  }
  const Tokenizer qwen = load_files(
      {{"vocab.json", file_of("merges_qwen2", "vocab.json")}, {"merges.txt", file_of("merges_qwen2", "merges.txt")}});
  EXPECT_EQ(encoded(qwen, "cafe\u0301 2040.\n"), encoded(load_form("merges_qwen2"), "cafe\u0301 2040.\n"));

  const Tokenizer llama = load_files({{"tokenizer.model", file_of("tiktoken", "tokenizer.model")}});
  EXPECT_EQ(llama.size(), 384 + 256);
  EXPECT_EQ(with_ends(llama, "<|start_header_id|><|eot_id|>"), (Ids{384, 390, 393}));
  EXPECT_EQ(llama.eos(), 385);
}

TEST(BareFiles, MayBeNamedThemselves) {
  const TempFolder folder;
  folder.write("tokenizer.json", file_of("byte_level", "tokenizer.json"));
  folder.write("tokenizer_config.json", R"({"eos_token": "<unk>"})");
  const std::string model = file_of("sentencepiece_llama", "tokenizer.model");
  EXPECT_EQ(Tokenizer::load(folder.write("tokenizer.model", model)).eos(), 0);  // by the config beside it
  expect_alike(Tokenizer::load(folder.write("mine.model.v3", model)), load_form("sentencepiece_llama"));
  expect_alike(Tokenizer::load(folder.write("MINE.JSON", file_of("word_level", "tokenizer.json"))),
               load_form("word_level"));
  expect_alike(Tokenizer::load(golden("tokenizers/merges_gpt2/merges.txt")), load_form("merges_gpt2"));
  EXPECT_TRUE(refuses([&] { Tokenizer::load(folder / "tokenizer_config.json"); }, {"no vocabulary", "folder"}));
  EXPECT_TRUE(refuses([&] { Tokenizer::load(folder.write("codes.txt", "A\nA\n")); }, {"codes.txt:2"}));
}

TEST(Codes, StayWholeAndKeepTheirCase) {
  const Tokenizer tokenizer = load_files({{"vocab.txt", "<pad>\nICD10:E11.9\nPAD\nhad a fall\n<mask>\n"}});
  EXPECT_EQ(ids_by_role(tokenizer),
            (std::map<std::string, int32_t>{
                {"pad_token", 0}, {"mask_token", 4}, {"unk_token", 5}, {"sep_token", 6}, {"cls_token", 7}}));
  EXPECT_EQ(with_ends(tokenizer, "PAD\tICD10:E11.9 ICD10:E11 pad <mask>"), (Ids{7, 2, 1, 5, 5, 4, 6}));
  EXPECT_EQ(tokenizer.token_id("had a fall"), 3);
  EXPECT_EQ(tokenizer.decode(Ids{1, 2}), "ICD10:E11.9 PAD");
}

TEST(Codes, MayBeATableWithSpecialTokensAsBareWords) {
  const TempFolder folder;
  const Tokenizer tokenizer = Tokenizer::load(
      folder.write("codes.json", R"({"PAD": 0, "UNK": 1, "CLS": 2, "SEP": 3, "MASK": 4, "SEPSIS": 5})"));
  EXPECT_EQ(with_ends(tokenizer, "SEPSIS MASK SEPTAL"), (Ids{2, 5, 4, 1, 3}));
  EXPECT_EQ(tokenizer.size(), 6);
}

TEST(Codes, MayBeNumberedFromOne) {
  const TokenizerSource source{.files = {{"vocab.json", R"({"I10": 1, "E11": 2})"}}};
  EXPECT_EQ(with_ends(Tokenizer::load(source), "E11 J45 I10"), (Ids{6, 2, 3, 1, 4}));
  expect_alike(load_files(source.files_to_export()), Tokenizer::load(source));
}

TEST(Codes, AreCutUpOnlyIfAConfigAsksAndThenWithAWarning) {
  const TempFolder folder;
  const log::ToFile file(folder / "log");
  const auto with_config = [](const char* config) {
    return encoded(load_files({{"vocab.txt", "[UNK]\nE11.9\n"}, {"tokenizer_config.json", config}}), "E11.9");
  };
  EXPECT_EQ(with_config(R"({"tokenizer_class": "BertTokenizer", "do_basic_tokenize": false})"), Ids{1});
  EXPECT_EQ(with_config(R"({"tokenizer_class": "BertTokenizer"})"), (Ids{0, 0, 0}));
  EXPECT_TRUE(mentions(read_file(folder / "log"), {"\"E11.9\"", "do_basic_tokenize"}));
}

std::string in_utf16(std::string_view text) {
  std::string bytes = "\xff\xfe";
  for (size_t at = 0; at < text.size(); at += utf8::character_at(text, at).size) {
    const char32_t code = utf8::character_at(text, at).code;
    bytes += {static_cast<char>(code & 0xff), static_cast<char>(code >> 8)};
  }
  return bytes;
}

TEST(SavedFiles, GiveTheIdsOfCleanOnes) {
  const std::function<std::string(std::string)> ways[] = {
      [](std::string text) { return "\xef\xbb\xbf" + replaced(std::move(text), "\n", "\r\n"); },
      [](std::string text) { return replaced(std::move(text), "\n", "\r"); },
      [](std::string text) { return replaced(std::move(text), "\n", " \t\n") + "\n\n"; },
      [](const std::string& text) { return text.substr(0, text.size() - 1); }, in_utf16};
  for (const char* form : {"vocab_cased", "merges_qwen2", "tiktoken", "word_piece"}) {
    for (const auto& saved : ways) {
      const TempFolder folder;
      for (const TokenizerSource::Entry& file : source_of(form).files) folder.write(file.name, saved(file.contents));
      SCOPED_TRACE(std::string(form) + " " + std::to_string(&saved - ways));
      expect_alike(Tokenizer::load(folder.path()), load_form(form), {all_texts()[2], all_texts()[9]});
    }
  }
}

::testing::AssertionResult refuses_files(std::vector<TokenizerSource::Entry> files,
                                         std::initializer_list<std::string_view> parts) {
  return refuses([&] { load_files(files); }, parts);
}

TEST(BrokenFiles, OfTextNameTheLine) {
  EXPECT_TRUE(refuses_files({{"vocab.txt", ""}}, {"vocab.txt", "0 lines"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "A\n\nB\n"}}, {"vocab.txt:2", "empty", "[unused_1]"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "A\nB\nA\n"}}, {"vocab.txt:3", "already on line 1"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "A\ncaf\xe9\n"}}, {"vocab.txt:2", "UTF-8"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "code,count\nA,7\nB,2\n"}}, {"vocab.txt:2", "table"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "\"x\"\n\"A\"\n\"B\"\n"}}, {"vocab.txt:2", "quotes"}));
  EXPECT_TRUE(refuses_files({{"vocab.txt", "version https://git-lfs.github.com/spec/v1\n"}}, {"git lfs pull"}));
  EXPECT_TRUE(refuses_files({{"tokenizer.model", "IQ== 0\nIg== 2\n"}}, {"tokenizer.model:2", "rank 1"}));
  EXPECT_TRUE(refuses_files({{"tokenizer.model", "IQ== 0\nI*== 1\n"}}, {"tokenizer.model:2", "base64"}));

  const TokenizerSource::Entry vocab{"vocab.json", file_of("merges_gpt2", "vocab.json")};
  EXPECT_TRUE(refuses_files({vocab}, {"vocab.json", "no merges.txt"}));
  EXPECT_TRUE(refuses_files({{"merges.txt", ""}}, {"no vocab.json"}));
  EXPECT_TRUE(refuses_files({vocab, {"merges.txt", "#version: 0.2\nh e\na b c\n"}}, {"merges.txt:3", "two tokens"}));
  EXPECT_TRUE(refuses_files({vocab, {"merges.txt", "#version: 0.2\n\nq z\n"}}, {"merges.txt:3", "\"qz\""}));
  EXPECT_TRUE(
      refuses_files({vocab, {"merges.txt", ""}, {"tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})"}},
                    {"tokenizer_class", "CLIPTokenizer", "GPT2Tokenizer"}));
}

TEST(BrokenFiles, OfSentencePieceAreRefusedWhereverTheyAreCut) {
  const std::string model = file_of("sentencepiece_unigram", "tokenizer.model");
  for (size_t size = 0; size < model.size(); size += 7) {
    EXPECT_TRUE(refuses_files({{"tokenizer.model", model.substr(0, size)}}, {"tokenizer.model", "download"})) << size;
  }
  // A message that is given again is merged into the first.
  EXPECT_TRUE(refuses_files({{"tokenizer.model", model + "\x12\x02\x18\x03"}}, {"\"word\" is not supported"}));
  EXPECT_TRUE(refuses_files({{"tokenizer.model", model + "\x12\x03\xc0\x01\x01"}}, {"treat_whitespace_as_suffix"}));
  EXPECT_TRUE(refuses_files({{"tokenizer.model", model + "\x1a\x06\x12\x04zzzz"}}, {"table is broken"}));
  EXPECT_TRUE(refuses_files({{"tokenizer.model", model + "\n\x05\n\x01\t\x18\x04"}}, {"user-defined symbol \"\\t\""}));
}

TEST(Fingerprint, ChangesWithEveryInputButThePath) {
  const TokenizerSource source = source_of("merges_qwen2");
  TokenizerSource other = source;
  other.path = "elsewhere";
  EXPECT_EQ(other.fingerprint(), source.fingerprint());
  other.added_tokens = {"a"};
  EXPECT_NE(other.fingerprint(), source.fingerprint());
  for (size_t i = 0; i < source.files.size(); ++i) {
    other = source;
    other.files[i].contents += ' ';
    EXPECT_NE(other.fingerprint(), source.fingerprint());
  }
}

std::string exported_class(std::string_view form, std::string_view config) {
  const TokenizerSource source{
      .files = {{"tokenizer.json", file_of(form, "tokenizer.json")}, {"tokenizer_config.json", std::string(config)}}};
  const TokenizerSource exported{.files = source.files_to_export()};
  EXPECT_EQ(*exported.find("tokenizer.json"), *source.find("tokenizer.json"));
  return nlohmann::json::parse(*exported.find("tokenizer_config.json"))["tokenizer_class"];
}

TEST(Export, KeepsAClassOnlyIfItWouldBuildTheSameTokenizer) {
  EXPECT_EQ(exported_class("word_piece", R"({"tokenizer_class": "BertTokenizerFast"})"), "BertTokenizerFast");
  EXPECT_EQ(exported_class("nfc_spaces", R"({"tokenizer_class": "GPTNeoXTokenizer"})"), "GPTNeoXTokenizer");
  const std::string generic = "PreTrainedTokenizerFast";
  EXPECT_EQ(exported_class("word_piece", R"({"tokenizer_class": "BertTokenizer", "do_lower_case": false})"), generic);
  EXPECT_EQ(exported_class("byte_level", R"({"tokenizer_class": "GPT2Tokenizer"})"), generic);
  EXPECT_EQ(exported_class("byte_fallback", R"({"tokenizer_class": "LlamaTokenizer"})"), generic);
  EXPECT_EQ(exported_class("word_level", "{}"), generic);
}

TEST(Export, NamesTheEosOfTheModelIfTheTokenizerHasNone) {
  const TokenizerSource bare{.files = {{"tokenizer.json", file_of("byte_fallback", "tokenizer.json")}}};
  EXPECT_EQ(Tokenizer::load(bare).eos(), std::nullopt);
  EXPECT_EQ(load_files(bare.files_to_export(2)).eos(), 2);
}

TEST(Export, LeavesOutATiktokenFileThatWouldBeTakenForSentencePieces) {
  const TokenizerSource source{.files = {{"tokenizer.model", file_of("tiktoken", "tokenizer.model")}}};
  const TokenizerSource exported{.files = source.files_to_export()};
  EXPECT_EQ(exported.find("tokenizer.model"), nullptr);
  EXPECT_NE(exported.find("tokenizer.json"), nullptr);
}

TEST(Export, CopiesWhatItNeedNotChangeOrCannotRead) {
  for (TokenizerSource source :
       {source_of("split_regex"), TokenizerSource{.files = {{"tokenizer.model", "?"}}}, TokenizerSource()}) {
    const uint64_t before = source.fingerprint();
    source.files = source.files_to_export();
    EXPECT_EQ(source.fingerprint(), before);
  }
}

}  // namespace
}  // namespace trireme::test
