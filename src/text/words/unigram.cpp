#include "text/words/unigram.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

constexpr double kUnknownPenalty = 10;  // below the worst token
// Past this, SentencePiece takes the sum so far off every path, to keep its precision.
constexpr double kLargestSum = 100'000;

}  // namespace

Unigram::Unigram(const Definition& definition, const Vocabulary& vocabulary)
    : scores_(definition.scores),
      unknown_id_(definition.settings["model"]["unk_id"]),
      bytes_(definition.settings["model"], vocabulary),
      library_(definition.library) {
  if (unknown_id_ && read_token_id(unknown_id_) >= vocabulary.size()) unknown_id_.fail("no token has this id");
  double worst = std::numeric_limits<float>::max();
  for (const Definition::Token& token : definition.tokens) {
    if (std::isnan(scores_[token.id])) continue;
    tokens_.add(token.text, token.id);
    worst = std::min(worst, scores_[token.id]);
  }
  unknown_score_ = rounded(worst - kUnknownPenalty);
}

void Unigram::find_paths(std::string_view word, Workspace& paths) const {
  paths.assign(word.size() + 1, {});
  size_t furthest = 0;
  for (size_t at = 0; at < word.size();) {
    if (const double sum = paths[at].score; library_ == Library::kSentencePiece && std::abs(sum) > kLargestSum) {
      for (size_t i = at; i <= furthest; ++i) paths[i].score = rounded(paths[i].score - sum);
    }
    const auto extend = [&](int32_t id, size_t size, double score) {
      Path& path = paths[at + size];
      score = rounded(paths[at].score + score);
      if (path.last_size == 0 || score > path.score) path = {score, id, static_cast<uint32_t>(size)};
      furthest = std::max(furthest, at + size);
    };
    const size_t character_size = utf8::character_at(word, at).size;
    bool is_known = false;
    tokens_.for_each_prefix(word.substr(at), [&](Trie::Prefix token) {
      extend(token.value, token.size, scores_[token.value]);
      is_known = is_known || token.size == character_size;
    });
    if (!is_known) extend(kUnknown, character_size, unknown_score_);
    at += character_size;
  }
}

// Walks back along the best path. Unknown characters side by side make one token.
void Unigram::encode(std::string_view word, Workspace& paths, std::vector<int32_t>& ids) const {
  find_paths(word, paths);
  const auto first = std::ssize(ids);
  for (size_t end = word.size(); end > 0;) {
    size_t begin = end - paths[end].last_size;
    if (paths[end].last_id != kUnknown) {
      ids.push_back(paths[end].last_id);
    } else {
      while (begin > 0 && paths[begin].last_id == kUnknown) begin -= paths[begin].last_size;
      const auto before = std::ssize(ids);
      if (!bytes_.spell(word.substr(begin, end - begin), ids)) ids.push_back(unknown_id());
      std::reverse(ids.begin() + before, ids.end());
    }
    end = begin;
  }
  std::reverse(ids.begin() + first, ids.end());
}

int32_t Unigram::unknown_id() const {
  if (!unknown_id_) unknown_id_.fail("the text needs an unknown token, and there is none", "set it to a token's id");
  return read_token_id(unknown_id_);
}

}  // namespace trireme::tokenization
