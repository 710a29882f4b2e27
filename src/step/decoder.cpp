#include "step/decoder.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace trireme {
namespace {

constexpr int64_t kPromptChunk = 256;

}  // namespace

Decoder::Decoder(Architecture architecture, DType dtype, int64_t positions, Arena& arena)
    : architecture_(std::move(architecture)),
      device_(arena.device()),
      pass_{.dtype = dtype,
            .tokens = kPromptChunk,
            .positions = positions,
            .head_rows = 1,
            .head_ids = architecture_.vocabulary,
            .backward = false},
      mesh_(world_, {}),
      placement_(architecture_, {}, mesh_),
      state_({arena, arena}, placement_, {.compute = dtype}, /*moments=*/0),
      stage_(arena, world_, architecture_, placement_.table(), state_, pass_, /*has_head=*/true),
      caches_(architecture_.blocks),
      wide_logits_(arena.take(Use::kWorkspace, DType::kF32, 1, architecture_.vocabulary)),
      logits_(architecture_.vocabulary) {
  const LocalSizes sizes(architecture_, 1);
  flight_ = take_flights(arena, architecture_, placement_.table(), sizes, pass_, 1, architecture_.blocks).front();
  for (int64_t i = 0; i < architecture_.blocks; ++i) {
    cache_room_.push_back(arena.take(Use::kActivations, dtype, positions, 2 * sizes.keys));
  }
}

void Decoder::load(const WeightSource& source) {
  state_.load(Kept::kWeights, source);
  stage_.prepare();
}

std::span<const float> Decoder::advance(std::span<const int32_t> tokens) {
  expect(!tokens.empty() && length_ + std::ssize(tokens) <= pass_.positions, "the text fits the cache");
  for (size_t done = 0; done < tokens.size(); done += kPromptChunk) {
    forward(tokens.subspan(done, std::min<size_t>(kPromptChunk, tokens.size() - done)));
  }
  device_.run(op::Copy{wide_logits_, stage_.logits(flight_)});
  device_.download(logits_.data(), wide_logits_);
  return logits_;
}

void Decoder::rewind(int64_t length) {
  expect(length >= 0 && length <= length_, "a text is rewound to a length that it has had");
  length_ = static_cast<int32_t>(length);
}

void Decoder::forward(std::span<const int32_t> tokens) {
  const auto count = static_cast<int32_t>(tokens.size());
  std::array<int32_t, kPromptChunk> positions{};
  std::iota(positions.begin(), positions.end(), length_);
  flight_.upload(device_, {.ids = tokens,
                           .positions = std::span(positions).first(count),
                           .sample_starts = std::array{0, count},
                           .target_rows = std::array{count - 1}});

  length_ += count;
  for (size_t i = 0; i < caches_.size(); ++i) caches_[i] = cache_room_[i].first_rows(length_);
  stage_.forward({0, architecture_.blocks}, flight_, caches_);
}

}  // namespace trireme
