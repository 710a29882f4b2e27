#include "step/decoder.h"

#include <algorithm>
#include <numeric>
#include <string>

namespace trireme {
namespace {

constexpr int64_t kPromptTokensInPass = 768;

}  // namespace

Decoder::Decoder(Arena& arena, const Architecture& architecture, const Placement& placement, Weights& weights,
                 DType dtype, const DecodingLimits& limits)
    : device_(arena.device()),
      architecture_(architecture),
      placement_(placement),
      limits_(limits),
      short_context_(
          limits.prompt_tokens + limits.new_tokens > architecture.short_context() ? architecture.short_context() : 0),
      prefix_rows_(std::max(limits.prompt_tokens - 1, short_context_)),
      pass_{.dtype = dtype,
            .tokens = rows_for(limits.texts + std::min(kPromptTokensInPass, limits.prompts * prefix_rows_)),
            .positions = limits.prompt_tokens + limits.new_tokens,
            .head_rows = rows_for(limits.texts),
            .head_ids = architecture.vocabulary,
            .backward = false,
            .indices = limits.texts * op::CachedAttention::kColumns,
            .cache_rows = limits.prompts * prefix_rows_ + limits.texts * limits.new_tokens,
            .slots = limits.texts + limits.prompts},
      stage_(arena, placement.mesh().tensor(), placement.mesh().experts().tensor(), architecture, placement.table(),
             weights, pass_, placement.ranges()),
      saved_(stage_.take_saved_activations(arena)),
      keys_(arena.take(Use::kWorkspace, DType::kI32, 1, limits.texts)),
      drawn_(arena.take(Use::kWorkspace, DType::kI32, 1, limits.texts)),
      prefixes_(limits.prompts),
      texts_(limits.texts) {
  const int degree = placement.layout().tensor;
  if (degree == 1 || !placement.has_head()) return;
  gathered_ =
      arena.take(Use::kCommunication, dtype, degree * pass_.head_rows, divide_up(architecture.vocabulary, degree));
  joined_ = arena.take(Use::kWorkspace, dtype, pass_.head_rows, degree * gathered_.cols);
}

// Few shapes occur, and the smallest, whose matmuls only wait for memory, have no filler.
int64_t Decoder::rows_for(int64_t tokens) const {
  const int64_t granule = tokens <= 4 ? 1 : (tokens <= 64 ? 16 : 64);
  return round_up(round_up(std::max<int64_t>(tokens, 1), granule), placement_.layout().tensor);
}

// A text that has outgrown the short context rotates differently from its first token on.
int32_t Decoder::first_position_for(int64_t length) const {
  return static_cast<int32_t>(length > short_context_ ? short_context_ : 0);
}

void Decoder::generate(std::span<const Request> requests, const Sampling& sampling, const OnToken& on_token,
                       bool reuses_prompts) {
  waiting_.clear();
  std::ranges::fill(texts_, Text());
  for (Prefix& prefix : prefixes_) {
    prefix.ids.resize(reuses_prompts ? prefix.done : 0);
    prefix.done = std::ssize(prefix.ids);
    prefix.users = 0;
  }
  for (size_t next = 0;;) {
    for (Text& slot : texts_) {
      if (slot.prefix >= 0) continue;
      if (waiting_.empty() && next < requests.size()) {
        const Request& request = requests[next];
        expect(!request.prompt.empty() && std::ssize(request.prompt) <= limits_.prompt_tokens &&
                   request.max_tokens > 0 && request.max_tokens <= limits_.new_tokens,
               "a text fits the cache");
        waiting_.push_back({next++, {request.prompt.begin(), request.prompt.end()}});
      }
      if (waiting_.empty() || !admit(slot, waiting_.front())) break;
      waiting_.pop_front();
    }
    Pass pass = plan_pass(requests);
    const std::optional<std::vector<int32_t>> ids = run(pass, sampling);
    if (!ids) return;
    for (size_t i = 0; i < ids->size(); ++i) {
      Text& text = texts_[pass.continuations[i].slot];
      take_token(text, (*ids)[i], requests[text.request], on_token);
    }
  }
}

// False if every prefix is in use for another prompt.
bool Decoder::admit(Text& slot, const Text& text) {
  const std::span ids = std::span(text.ids).first(text.ids.size() - 1);
  const int32_t first_position = first_position_for(std::ssize(text.ids));
  // A recurrent state cannot be taken back to an earlier token.
  const bool is_recurrent = architecture_.is_recurrent();
  Prefix* best = nullptr;
  int64_t most_shared = -1;
  for (Prefix& prefix : prefixes_) {
    int64_t shared = std::ranges::mismatch(prefix.ids, ids).in1 - prefix.ids.begin();
    const bool is_whole = shared == std::ssize(prefix.ids) && prefix.first_position == first_position;
    if (is_whole && shared == std::ssize(ids)) {
      best = &prefix;
      most_shared = prefix.done;
      break;
    }
    if (prefix.first_position != first_position || (is_recurrent && !is_whole)) shared = 0;
    if (prefix.users > 0 || shared <= most_shared) continue;
    best = &prefix;
    most_shared = shared;
  }
  if (best == nullptr) return false;
  *best = {{ids.begin(), ids.end()}, most_shared, best->users + 1, first_position};
  slot = text;
  slot.prefix = best - prefixes_.data();
  return true;
}

void Decoder::Pass::add(std::span<const int32_t> tokens, int32_t first_position, Continuation text) {
  text.first = std::ssize(ids);
  text.count = std::ssize(tokens);
  continuations.push_back(text);
  ids.insert(ids.end(), tokens.begin(), tokens.end());
  positions.resize(ids.size());
  std::iota(positions.begin() + text.first, positions.end(), first_position + static_cast<int32_t>(text.past));
  sample_starts.insert(sample_starts.end(), {0, static_cast<int32_t>(text.count)});
}

// The cache has the prefixes' rows and then the texts' own. The states' slots are the texts' and then the prefixes'.
Decoder::Pass Decoder::plan_pass(std::span<const Request> requests) {
  Pass pass;
  for (int64_t slot = 0; slot < limits_.texts; ++slot) {
    const Text& text = texts_[slot];
    if (text.prefix < 0) continue;
    const Prefix& prefix = prefixes_[text.prefix];
    if (prefix.done < std::ssize(prefix.ids)) continue;
    const int64_t own = std::ssize(text.ids) - prefix.done;
    if (own == 1 && prefix.done > 0) stage_.copy_states(slot, limits_.texts + text.prefix);
    pass.add(std::span(text.ids).last(1), prefix.first_position, {.past = std::ssize(text.ids) - 1, .slot = slot});
    for (const int64_t number :
         {text.prefix * prefix_rows_, prefix.done, limits_.prompts * prefix_rows_ + slot * limits_.new_tokens, own})
      pass.runs.push_back(static_cast<int32_t>(number));
    pass.keys.push_back(static_cast<int32_t>(requests[text.request].noise.bits(text.ids.size())));
  }
  for (int64_t i = 0; i < limits_.prompts; ++i) {
    Prefix& prefix = prefixes_[i];
    const int64_t room = std::min(pass_.tokens, limits_.texts + kPromptTokensInPass) - std::ssize(pass.ids);
    const int64_t count = std::min(std::ssize(prefix.ids) - prefix.done, room);
    if (count == 0) continue;
    pass.add(std::span(prefix.ids).subspan(prefix.done, count), prefix.first_position,
             {.past = prefix.done, .slot = limits_.texts + i, .cache_row = i * prefix_rows_});
    prefix.done += count;
  }
  return pass;
}

std::optional<std::vector<int32_t>> Decoder::run(Pass& pass, const Sampling& sampling) {
  const Layout& layout = placement_.layout();
  const int64_t real = std::ssize(pass.ids);
  const int64_t drawn = std::ssize(pass.keys);
  // Where data-parallel ranks need each other's weights or experts, all run every pass.
  const bool in_lockstep =
      layout.data() > 1 && (layout.zero == 3 || layout.expert > 1 || layout.offload == Offload::kAll);
  int64_t most = real;
  if (in_lockstep) {
    for (const std::string& other : placement_.mesh().world().exchange(std::to_string(real)))
      most = std::max<int64_t>(most, std::stoll(other));
  }
  if (most == 0) return std::nullopt;

  const auto rows = [&](int64_t tokens) { return std::min(pass_.tokens, rows_for(tokens)); };
  pass.ids.resize(rows(real));
  pass.positions.resize(rows(real));
  std::vector<int32_t> target_rows(drawn > 0 ? rows_for(drawn) : 0, -1);
  std::iota(target_rows.begin(), target_rows.begin() + drawn, 0);
  saved_.upload(device_,
                {.ids = pass.ids,
                 .positions = pass.positions,
                 .sample_starts = pass.sample_starts,
                 .target_rows = target_rows,
                 .indices = pass.runs},
                {.real = real, .exchanged = rows(most), .continuations = pass.continuations, .drawn = drawn});
  run_blocks();

  const Tensor ids = drawn_.col_range(0, drawn);
  if (placement_.has_head() && (drawn > 0 || in_lockstep)) {
    stage_.run_head(saved_, nullptr, [&](const HeadPass& head) {
      logits_ = whole_logits(stage_.head().logits(head)).first_rows(drawn);
      device_.upload(keys_.col_range(0, drawn), pass.keys.data());
      device_.run(op::DrawTokens{ids, logits_, keys_.col_range(0, drawn), static_cast<float>(sampling.temperature),
                                 static_cast<float>(sampling.top_p)});
    });
  }
  std::vector<int32_t> tokens(drawn);
  if (drawn == 0) return tokens;
  Collectives& pipeline = placement_.mesh().pipeline();
  pipeline.wait(pipeline.broadcast(ids, pipeline.size() - 1));
  device_.download(tokens.data(), ids);
  return tokens;
}

// The stages take turns: a token needs the one before it, so there is nothing for the others to do meanwhile.
void Decoder::run_blocks() {
  Collectives& pipeline = placement_.mesh().pipeline();
  const int before = (pipeline.rank() + pipeline.size() - 1) % pipeline.size();
  const int after = (pipeline.rank() + 1) % pipeline.size();
  for (const BlockRange& range : placement_.ranges()) {
    for (const Tensor& part : {stage_.input(range, saved_), saved_.carry()}) {
      if (part && range.first > 0) pipeline.wait(pipeline.receive(part, before));
    }
    stage_.forward(range, saved_);
    for (const Tensor& part : {saved_.output(), saved_.carry()}) {
      if (part && range.end() < architecture_.depth()) pipeline.wait(pipeline.send(part, after));
    }
  }
}

Tensor Decoder::whole_logits(const Tensor& own) {
  if (!gathered_) return own;
  Collectives& group = placement_.mesh().tensor();
  const Tensor all = gathered_.first_rows(group.size() * own.rows);
  const Tensor joined = joined_.first_rows(own.rows);
  device_.run(op::Copy{group.slice_of(all).col_range(0, own.cols), own});
  group.wait(group.all_gather(all));
  for (int rank = 0; rank < group.size(); ++rank)
    device_.run(op::Copy{joined.col_range(rank * all.cols, all.cols), all.row_range(rank * own.rows, own.rows)});
  return joined.col_range(0, architecture_.vocabulary);
}

void Decoder::take_token(Text& text, int32_t id, const Request& request, const OnToken& on_token) {
  if (id == op::DrawTokens::kNotFinite)
    throw RunError("", "the model's logits are not finite", "its weights are damaged, or its training diverged");
  Prefix& prefix = prefixes_[text.prefix];
  const std::optional<int32_t> next = on_token(text.request, id);
  if (next) text.ids.push_back(*next);
  const bool goes_on = next && std::ssize(text.ids) < std::ssize(request.prompt) + request.max_tokens;
  if (goes_on && first_position_for(std::ssize(text.ids)) == prefix.first_position) return;
  --prefix.users;
  text.prefix = -1;
  if (goes_on) waiting_.push_front(text);  // as a prompt of its own
}

}  // namespace trireme
