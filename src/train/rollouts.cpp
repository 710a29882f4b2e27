#include "train/rollouts.h"

#include <algorithm>

namespace trireme {

Rollouts::Rollouts(const Job& job, RunInputs& run_inputs, const Ranks& ranks) : job_(job), ranks_(ranks) {
  ranks.together([&] {
    replier_.emplace(run_inputs.files);
    if (ranks.leads())
      scorer_.emplace(job.objective.reward, job.place_of("objective.reward"))
          .check_answers(run_inputs.train, "data.train");
  });
}

void Rollouts::sample(Decoder& decoder, std::span<const Sample> batch, int64_t number) {
  std::vector<Prompt> prompts;
  for (const Sample& sample : batch) prompts.push_back(*Prompt::of(sample));
  const Replier::Options options{.samples = job_.objective.generations,
                                 .max_tokens = job_.objective.max_tokens,
                                 .noise = RandomStream(job_.train.seed, "completions").fork(number)};
  const std::vector<Reply> replies = replier_->reply_together(decoder, prompts, options, ranks_);
  const std::vector<double> rewards = score_together(scorer_, prompts, replies, ranks_);

  completions_.clear();
  for (size_t i = 0; i < replies.size(); ++i) {
    std::vector<int32_t> ids = prompts[i / options.samples].ids;
    const int64_t given = std::ssize(ids);
    ids.insert(ids.end(), replies[i].ids.begin(), replies[i].ids.end());
    if (replies[i].end_id) ids.push_back(*replies[i].end_id);
    completions_.push_back({std::move(ids), given, rewards[i]});
  }
  samples_.resize(completions_.size());
  std::ranges::transform(completions_, samples_.begin(), &Completion::sample);
  cut_short_ =
      static_cast<double>(std::ranges::count(replies, false, &Reply::has_ended)) / static_cast<double>(replies.size());
}

}  // namespace trireme
