// Results held against those of Hugging Face `tokenizers` and Transformers.

#include "base/json.h"
#include "goldens.h"
#include "text/steps/byte_alphabet.h"
#include "text/steps/normalizer.h"
#include "text/steps/pre_tokenizer.h"
#include "text/utf8.h"

namespace trireme::test {
namespace {

using namespace tokenization;

using Strings = std::vector<std::string>;

Json setting_of(const nlohmann::json& test_case) { return Json::parse(test_case["setting"].dump(), "setting", "none"); }

std::string every_character(std::string_view after_each) {
  std::string text;
  for (char32_t code = 0; code <= 0x10ffff; ++code) {
    if (code >= 0xd800 && code < 0xe000) continue;
    utf8::append(code, text);
    text += after_each;
  }
  return text;
}

class Form : public ::testing::TestWithParam<const char*> {
 protected:
  const Tokenizer tokenizer_ = load_form(GetParam());
  const nlohmann::json expected_ = read_golden(fs::path(GetParam()) / "expected.json");
};

TEST_P(Form, EncodesAndDecodesAwkwardText) {
  const Strings texts = read_golden("texts.json");
  ASSERT_EQ(texts.size(), expected_["ids"].size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const Ids ids = expected_["ids"][i];
    EXPECT_EQ(encoded(tokenizer_, texts[i]), ids) << texts[i];
    EXPECT_EQ(tokenizer_.decode(ids), expected_["decoded"][i].get<std::string>());
  }
}

TEST_P(Form, DecodesIdsThatAreNotText) {
  const std::vector<Ids> rows = expected_["random_ids"];
  Strings decoded;
  for (const Ids& ids : rows) decoded.push_back(tokenizer_.decode(ids));
  EXPECT_EQ(decoded, expected_["random_decoded"].get<Strings>());
}

TEST_P(Form, KnowsItsSpecialTokens) {
  const auto id = [&](const char* key) { return expected_[key].is_null() ? -1 : expected_[key].get<int32_t>(); };
  EXPECT_EQ(tokenizer_.size(), id("size"));
  EXPECT_EQ(tokenizer_.bos().value_or(-1), id("bos"));
  EXPECT_EQ(tokenizer_.eos().value_or(-1), id("eos"));
  EXPECT_EQ(Ids(tokenizer_.prefix().begin(), tokenizer_.prefix().end()), expected_["prefix"].get<Ids>());
  EXPECT_TRUE(tokenizer_.suffix().empty());
}

INSTANTIATE_TEST_SUITE_P(Golden, Form, ::testing::Values("byte_level", "byte_fallback", "nfc_spaces", "split_regex"),
                         [](const auto& form) { return form.param; });

TEST(Golden, EverySettingOfAForm) {
  const Strings texts = read_golden("texts.json");
  for (const nlohmann::json& variant : read_golden("variants.json")) {
    SCOPED_TRACE(variant["changes"].dump());
    const Tokenizer tokenizer = load_text(changed_form(variant["form"].get<std::string>(), variant["changes"]));
    for (size_t i = 0; i < texts.size(); ++i) {
      const Ids ids = with_ends(tokenizer, texts[i]);
      EXPECT_EQ(digest(ids), variant["ids"][i].get<uint32_t>()) << texts[i] << ::testing::PrintToString(ids);
      EXPECT_EQ(digest(tokenizer.decode(ids)), variant["decoded"][i].get<uint32_t>()) << tokenizer.decode(ids);
    }
  }
}

TEST(Golden, PreTokenizersCutInTheSamePlaces) {
  PreTokenizer::Workspace workspace;
  for (const nlohmann::json& test_case : read_golden("pre_tokenizers.json")) {
    const PreTokenizer pre_tokenizer(setting_of(test_case));
    for (const auto& expected : test_case["words"].items()) {
      const std::string& text = expected.key();
      pre_tokenizer.split(text, /*starts_text=*/true, workspace);
      Strings actual;
      for (const TextSpan& word : workspace.words) {
        actual.emplace_back(pre_tokenizer.leaves_bytes() ? "" : word.of(workspace.text));
        if (pre_tokenizer.leaves_bytes()) byte_alphabet::append_spelled(word.of(workspace.text), actual.back());
      }
      EXPECT_EQ(actual, expected.value().get<Strings>()) << test_case["setting"];
    }
  }
}

// If this fails after an upgrade of PCRE2 or utf8proc, run tools/make_unicode_tables.py with a newer unicodedata2.
TEST(Golden, EveryCharacterIsClassifiedAndNormalizedAlike) {
  Normalizer::Workspace workspace;
  for (const nlohmann::json& test_case : read_golden("unicode.json")) {
    const std::string text = every_character(test_case["after_each"].get<std::string>());
    EXPECT_EQ(digest(Normalizer(setting_of(test_case)).normalize(text, workspace)), test_case["digest"].get<uint32_t>())
        << test_case["setting"];
  }
}

}  // namespace
}  // namespace trireme::test
