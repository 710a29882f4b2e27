#include <rapidcheck.h>

#include <future>

#include "goldens.h"
#include "text/steps/pattern.h"
#include "text/utf8.h"
#include "text/words/merge_queue.h"

namespace trireme::test {
namespace {

using namespace tokenization;

std::string random_text() {
  const auto code = rc::gen::oneOf(rc::gen::elementOf(std::vector<int>{' ', ' ', '\n', 't', 'h', 'e', 'r', '1'}),
                                   rc::gen::inRange(0, 0x2000), rc::gen::inRange(0xe000, 0x110000));
  std::string text;
  for (const int character : *rc::gen::container<std::vector<int>>(rc::gen::resize(100, code))) {
    utf8::append(character, text);
  }
  return text;
}

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

// BPE by its definition, with no heap, cache or cutting into runs. `word` has only characters that are tokens.
Ids merged_naively(const nlohmann::json& model, std::string_view word) {
  std::vector<std::string> symbols;
  for (size_t at = 0; at < word.size(); at += symbols.back().size()) {
    symbols.emplace_back(word.substr(at, utf8::character_at(word, at).size));
  }
  const auto merge_once = [&] {
    for (const nlohmann::json& rule : model["merges"]) {
      for (auto left = symbols.begin(); left + 1 < symbols.end(); ++left) {
        if (*left + " " + left[1] != rule.get_ref<const std::string&>()) continue;
        *left += left[1];
        symbols.erase(left + 1);
        return true;
      }
    }
    return false;
  };
  while (merge_once()) continue;
  Ids ids;
  for (const std::string& symbol : symbols) ids.push_back(model["vocab"][symbol]);
  return ids;
}

TEST(Tokenizer, MergesAsTheDefinitionDoes) {
  const Tokenizer tokenizer = load_form("byte_fallback");
  const nlohmann::json model = read_golden("byte_fallback/tokenizer.json")["model"];
  EXPECT_TRUE(rc::check([&] {
    const auto piece = rc::gen::elementOf(std::vector<std::string>{"▁", "the", "e", "r", "ou", "s", "in", "d", ","});
    std::string text = "a";
    for (const std::string& part : *rc::gen::scale(0.2, rc::gen::container<std::vector<std::string>>(piece))) {
      text += part;
    }
    RC_ASSERT(encoded(tokenizer, text) == merged_naively(model, "▁" + text));
  }));
}

TEST(Tokenizer, DecodingUndoesEncodingWholeOrStreamed) {
  for (const char* form : {"byte_level", "byte_fallback", "split_regex"}) {
    const Tokenizer tokenizer = load_form(form);
    StreamDecoder stream(tokenizer);
    EXPECT_TRUE(rc::check(form, [&] {
      const std::string text = random_text();
      const Ids ids = encoded(tokenizer, text);
      RC_ASSERT(tokenizer.decode(ids) == text);
      std::string streamed;
      for (const int32_t id : ids) streamed += stream.push(id);
      RC_ASSERT(stream.finish().empty());
      RC_ASSERT(streamed == text);
    }));
  }
}

TEST(Tokenizer, AnyIdsStreamAsWholeCharacters) {
  for (const char* form : {"byte_level", "byte_fallback"}) {
    const Tokenizer tokenizer = load_form(form);
    EXPECT_TRUE(rc::check(form, [&] {
      StreamDecoder stream(tokenizer);
      for (const int32_t id : *rc::gen::container<Ids>(rc::gen::resize(100, rc::gen::inRange(-2, 520)))) {
        const std::string piece = stream.push(id);
        RC_ASSERT(utf8::is_valid(piece));
      }
    }));
  }
}

TEST(Tokenizer, ACharacterIsStreamedAsSoonAsItIsWhole) {
  for (const char* form : {"byte_level", "byte_fallback"}) {
    const Tokenizer tokenizer = load_form(form);
    StreamDecoder stream(tokenizer);
    const Ids ids = encoded(tokenizer, "\U0001f6a3");
    for (size_t i = 0; i + 1 < ids.size(); ++i) EXPECT_EQ(stream.push(ids[i]), "");
    EXPECT_EQ(stream.push(ids.back()), "\U0001f6a3");
    EXPECT_EQ(stream.push(ids[ids.size() - 4]), "");
    EXPECT_EQ(stream.finish(), utf8::kReplacement);
  }
}

TEST(Tokenizer, InvalidUtf8IsRefused) {
  const Tokenizer tokenizer = load_form("byte_level");
  for (const std::string bad : {"\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    EXPECT_TRUE(refuses([&] { encoded(tokenizer, "ab" + bad); }, {"not valid UTF-8", "byte 2"}));
  }
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer = load_form("nfc_spaces");
  const std::vector<std::string> texts = read_golden("texts.json");
  const std::vector<Ids> expected = read_golden("nfc_spaces/expected.json")["ids"];
  const auto count_mistakes = [&] {
    int mistakes = 0;
    for (size_t i = 0; i < 100 * texts.size(); ++i) {
      mistakes += encoded(tokenizer, texts[i % texts.size()]) == expected[i % texts.size()] ? 0 : 1;
    }
    return mistakes;
  };
  std::future<int> threads[4];
  for (std::future<int>& thread : threads) thread = std::async(std::launch::async, count_mistakes);
  for (std::future<int>& thread : threads) EXPECT_EQ(thread.get(), 0);
}

// Anything quadratic would run into the test's time limit.
TEST(Tokenizer, VeryLongWordsTakeLittleTime) {
  for (const char* form : {"byte_fallback", "nfc_spaces", "split_regex"}) {
    const Tokenizer tokenizer = load_form(form);
    for (const char* piece : {"ther", "    ", "\u0301\u0323"}) {
      const std::string text = repeated(piece, 200'000);
      EXPECT_EQ(tokenizer.decode(encoded(tokenizer, text)).size(), text.size()) << form << " " << piece;
    }
  }
}

TEST(Tokenizer, VeryLongWordsTakeLittleTimeInOtherModels) {
  const std::string word = repeated("oar", 200'000);
  EXPECT_EQ(encoded(load_form("vocab_uncased"), word), Ids{1});
  EXPECT_EQ(encoded(load_form("sentencepiece_unigram"), word).size(), 1 + 200'000);
  const Tokenizer unlimited = load_text(changed_form("word_piece", {{"/model/max_input_chars_per_word", 1 << 30}}));
  EXPECT_EQ(unlimited.decode(encoded(unlimited, word)), word);
}

// A long word has a list for each rank, and a short one a heap.
TEST(MergeQueue, GivesTheSameOrderForAnyLength) {
  EXPECT_TRUE(rc::check([] {
    MergeQueue queues[2];
    queues[0].start(1);
    queues[1].start(1'000'000);
    for (const int draw : *rc::gen::container<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(0, 150)))) {
      RC_ASSERT(queues[0].empty() == queues[1].empty());
      if (draw < 100) {
        for (MergeQueue& queue : queues) queue.push({draw / 10, draw % 10});
      } else if (!queues[0].empty()) {
        const MergeQueue::Entry expected = queues[0].pop();
        const MergeQueue::Entry actual = queues[1].pop();
        RC_ASSERT(actual.rank == expected.rank && actual.at == expected.at);
      }
    }
  }));
}

TEST(Pattern, AMatchMayOutgrowTheStackOfCompiledCode) {
  std::vector<TextSpan> matches;
  Pattern::regex("(?:a|bc)+", "place").find_all(repeated("abc", 20'000), matches);
  ASSERT_EQ(matches.size(), 1);
  EXPECT_EQ(matches[0].end, 60'000);
}

TEST(Pattern, EndlessBacktrackingIsAnError) {
  std::vector<TextSpan> matches;
  const Pattern pattern = Pattern::regex("(?:a+)+$", "place");
  EXPECT_TRUE(refuses([&] { pattern.find_all(repeated("a", 60) + "b", matches); }, {"place", "gave up"}));
}

}  // namespace
}  // namespace trireme::test
