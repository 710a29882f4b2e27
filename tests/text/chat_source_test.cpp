#include "text/chat_source.h"

#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(ChatSource, IsFoundWhereverTransformersKeepsIt) {
  const auto found = [](std::vector<TokenizerSource::Entry> files) {
    return ChatSource::find({.path = "model", .files = std::move(files)});
  };
  const TokenizerSource::Entry config{"tokenizer_config.json", R"({"chat_template": "config"})"};
  const TokenizerSource::Entry processor{"chat_template.json", R"({"chat_template": "processor"})"};
  EXPECT_EQ(found({config, processor, {"chat_template.jinja", "file"}})->usual.text, "file");
  EXPECT_EQ(found({processor, config})->usual.text, "config");
  EXPECT_EQ(found({processor, {config.name, "{}"}})->usual.text, "processor");
  EXPECT_FALSE(found({{config.name, R"({"chat_template": null})"}}));

  const auto named = found({{config.name, R"({"chat_template": [{"name": "tool_use", "template": "b"},
                                                                {"name": "default", "template": "a"}]})"}});
  EXPECT_EQ(named->usual.text + named->for_tools->text, "ab");
  EXPECT_FALSE(found({{config.name, R"({"chat_template": [{"name": "rag", "template": "a"}]})"}}));
}

TEST(ChatSource, IsReadFromAFileOrAFolder) {
  const TempFolder folder;
  EXPECT_EQ(ChatSource::read(folder.write("a.jinja", "\xef\xbb\xbf{{ 1 }}")).usual.text, "{{ 1 }}");
  EXPECT_TRUE(refuses([&] { ChatSource::read(folder.path()); }, {"no chat template"}));
  EXPECT_TRUE(
      refuses([&] { ChatSource::read(folder.write("notes.txt", "notes")); }, {"notes.txt", "no chat template"}));
  EXPECT_EQ(ChatSource::read(folder.write("tokenizer_config.json", R"({"chat_template": "a"})")).usual.text, "a");
  EXPECT_EQ(ChatSource::read(folder.path()).usual.text, "a");
}

TEST(ChatSource, TheDateCountsOnlyIfTheTemplateReadsIt) {
  const ChatDate day = *parse_date("2024-02-29");
  const ChatDate next = *parse_date("2024-03-01");
  EXPECT_EQ(format_date(day), "2024-02-29");
  for (const char* const wrong : {"2023-02-29", "2024-2-9", "today", ""}) EXPECT_FALSE(parse_date(wrong)) << wrong;
  const ChatSource timeless{{"{{ 1 }}"}};
  const ChatSource dated{{"{{ strftime_now('%F') }}"}};
  EXPECT_EQ(timeless.fingerprint(day), timeless.fingerprint(next));
  EXPECT_NE(dated.fingerprint(day), dated.fingerprint(next));
  EXPECT_NE(timeless.fingerprint(day), ChatSource{{"{{ 2 }}"}}.fingerprint(day));
}

}  // namespace
}  // namespace trireme::test
