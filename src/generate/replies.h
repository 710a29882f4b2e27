#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/prompt.h"
#include "generate/scorer.h"
#include "job/inputs.h"
#include "step/decoder.h"
#include "supervise/ranks.h"

namespace trireme {

struct Reply {
  std::string text;
  std::vector<int32_t> ids;       // without the EOS
  std::optional<int32_t> end_id;  // the EOS, if one came
  bool has_ended = false;         // by that, or by a turn's ending of several tokens
};

// Samples replies to prompts, and makes text of them.
class Replier {
 public:
  struct Options {
    int64_t samples = 1;  // of each prompt
    int64_t max_tokens = 0;
    Sampling sampling;
    RandomStream noise;
    int64_t first_prompt = 0;  // its number, which with `noise` and a sample's number decides the draws
    bool reuses_prompts = false;
    std::function<void(std::string_view)> on_text;       // optional: gets whole characters as they come
    std::function<void(double share_done)> on_progress;  // optional: of this share of the replies
  };

  // The ranks that have the same `index` of `count` share one copy of the model.
  struct Share {
    int index = 0;
    int count = 1;
  };

  // `inputs` must outlive it.
  explicit Replier(Inputs& inputs);

  // Returns this share of the replies, which are `samples` for each prompt in turn. None is longer than the model's
  // positions allow.
  std::vector<Reply> reply(Decoder& decoder, std::span<const Prompt> prompts, const Options& options, Share share);
  // All ranks call it with the same prompts, and all get every reply.
  std::vector<Reply> reply_together(Decoder& decoder, std::span<const Prompt> prompts, const Options& options,
                                    const Ranks& ranks, Share share);
  // The same on the ranks of the decoder's own layout.
  std::vector<Reply> reply_together(Decoder& decoder, std::span<const Prompt> prompts, const Options& options,
                                    const Ranks& ranks) {
    const Placement& placement = decoder.placement();
    return reply_together(decoder, prompts, options, ranks, {placement.mesh().data_rank(), placement.layout().data()});
  }

 private:
  class Reader;

  Inputs& inputs_;
  std::vector<int32_t> stop_ids_;
};

// Only rank 0 has a scorer. All ranks get the scores of the prompts' replies, or a SharedError.
std::vector<double> score_together(const std::optional<Scorer>& scorer, std::span<const Prompt> prompts,
                                   std::span<const Reply> replies, const Ranks& ranks);

}  // namespace trireme
