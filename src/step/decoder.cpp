#include "step/decoder.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace trireme {
namespace {

constexpr int32_t kPromptChunk = 256;

}  // namespace

Decoder::Decoder(Architecture architecture, DType dtype, int64_t positions, Arena& arena)
    : architecture_(std::move(architecture)),
      device_(arena.device()),
      pass_{.dtype = dtype,
            .tokens = kPromptChunk,
            .positions = positions,
            .head_rows = 1,
            .head_ids = architecture_.vocabulary,
            .backward = false,
            .decodes = true},
      mesh_(world_, {}),
      placement_(architecture_, {}, mesh_),
      state_({arena, arena}, placement_, {.compute = dtype}, /*moments=*/0),
      stage_(arena, world_, world_, architecture_, placement_.table(), state_, pass_, placement_.ranges()),
      chunk_(stage_.take_saved_activations(arena)),
      wide_logits_(arena.take(Use::kWorkspace, DType::kF32, 1, architecture_.vocabulary)),
      logits_(architecture_.vocabulary) {}

void Decoder::load(const WeightSource& source) {
  state_.load(Kept::kWeights, source);
  stage_.upload_constants();
}

std::span<const float> Decoder::advance(std::span<const int32_t> tokens) {
  expect(!tokens.empty() && std::ssize(text_) + std::ssize(tokens) <= pass_.positions, "the text fits the cache");
  text_.insert(text_.end(), tokens.begin(), tokens.end());
  // A text that has outgrown the short context rotates differently from its first token on.
  const auto short_context = static_cast<int32_t>(architecture_.short_context());
  const int32_t first_row = std::ssize(text_) > short_context ? short_context : 0;
  if (std::exchange(first_row_, first_row) != first_row) seen_ = 0;

  for (; seen_ < std::ssize(text_); seen_ += kPromptChunk) forward(seen_);
  seen_ = static_cast<int32_t>(text_.size());
  device_.run(op::Copy{wide_logits_, stage_.logits(chunk_)});
  device_.download(logits_.data(), wide_logits_);
  return logits_;
}

void Decoder::rewind(int64_t length) {
  expect(length >= 0 && length <= std::ssize(text_), "a text is rewound to a length that it has had");
  text_.resize(length);
  if (length < seen_) seen_ = architecture_.is_recurrent() ? 0 : static_cast<int32_t>(length);
}

void Decoder::forward(int32_t past) {
  const int32_t count = std::min(kPromptChunk, static_cast<int32_t>(text_.size()) - past);
  std::array<int32_t, kPromptChunk> positions{};
  std::iota(positions.begin(), positions.end(), first_row_ + past);
  chunk_.upload(device_,
                {.ids = std::span(text_).subspan(past, count),
                 .positions = std::span(positions).first(count),
                 .sample_starts = std::array{0, count},
                 .target_rows = std::array{count - 1}},
                {.real = count, .exchanged = count, .past = past});
  stage_.forward(placement_.ranges().front(), chunk_);
}

}  // namespace trireme
