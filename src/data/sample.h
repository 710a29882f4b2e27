#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace trireme {

// The label of a position that is not a target.
inline constexpr int32_t kNoTarget = -100;

// The numbers are stored in token caches.
enum class Prediction : uint8_t {
  kNext = 0,     // position t predicts label t + 1, as in a causal model of Transformers
  kInPlace = 1,  // position t predicts label t: a row that is already masked
  kDrawn = 2,    // the same, at positions that are drawn among those with a label each time that it is used
};

struct Masking;
struct SampleBuffer;
struct SampleEntry;

// What a sample is made from. There is a label for each id, and `channels` is [channel][position].
struct SampleTokens {
  std::span<const int32_t> ids;
  std::span<const int32_t> labels;
  std::span<const int32_t> channels;
  Prediction prediction = Prediction::kNext;
  bool truncated = false;
  int32_t second = 0;  // these two are as in Sample
  std::span<const int32_t> extra;
};

// A view of a sample in its set. With kDrawn, `ids` and `label` are as before masking; see `as_trained`.
struct Sample {
  std::span<const int32_t> ids;
  std::span<const int32_t> channels;    // [channel][position]
  std::span<const int32_t> own_labels;  // empty if the labels are `labelled` of the ids, from `first_label` on
  int32_t first_label = 0;
  int32_t labelled = 0;  // positions that may be targets
  int64_t targets = 0;
  Prediction prediction = Prediction::kNext;
  int32_t index = 0;  // within its update, once it is packed
  const Masking* masking = nullptr;
  uint64_t draw = 0;  // decides the masks

  // A pair is one sample of two texts, the chosen and the rejected, so that it is ordered and packed as a whole. This
  // is where its second starts, and 0 for any other sample.
  int32_t second = 0;
  std::span<const int32_t> extra;  // stored with it: the numbers of a label or a margin, or a Prompt
  std::span<const float> values;   // given by the run: a pair's references, or a weight for each target

  int64_t length() const { return std::ssize(ids); }
  int64_t texts() const { return second > 0 ? 2 : 1; }
  float number(size_t i) const { return std::bit_cast<float>(extra[i]); }
  // Those of the first text.
  int64_t first_targets() const;
  int32_t label(int64_t position) const {
    if (!own_labels.empty()) return own_labels[position];
    return position >= first_label && position < first_label + labelled ? ids[position] : kNoTarget;
  }
};

// A sample as Transformers would be given it: masks applied, and labels unshifted.
struct TrainedTokens {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;
};
TrainedTokens as_trained(const Sample& sample);

int64_t tokens_in(std::span<const Sample> samples);
int64_t targets_in(std::span<const Sample> samples);

// Samples as they are stored, in memory or in a mapped file.
struct SampleTable {
  const SampleEntry* entries = nullptr;
  int64_t size = 0;
  const int32_t* words = nullptr;
  std::shared_ptr<const void> owner;
};

// Tokenised samples, in the order of their files. Copies share the tokens.
class SampleSet {
 public:
  // The samples [first, first + count), and their share of an epoch; 0 where the sets are not weighted.
  struct Share {
    int64_t first = 0;
    int64_t count = 0;
    double weight = 0;
  };

  SampleSet() = default;
  explicit SampleSet(SampleTable table);

  // The sets one after another. `weights` is empty, or has a positive number for each.
  static SampleSet join(std::span<const SampleSet> sets, std::span<const double> weights = {});
  // {the rest, `count` samples from all over the set}. The choice depends on the size and `count` alone.
  std::pair<SampleSet, SampleSet> hold_out(int64_t count) const;

  // Its first `count` samples, or all if it has no more. Not for a joined set.
  SampleSet first(int64_t count) const;

  // For a set that is built in memory. The first keeps `max_length` tokens.
  void add(std::span<const int32_t> ids, std::span<const int32_t> labels, int64_t max_length);
  void add(const SampleTokens& tokens);

  // Samples of the kind kDrawn have no targets until the masking is set.
  bool draws_masks() const { return totals_.draws_masks; }
  void set_masking(Masking masking);

  // Gives each sample an equal share of `values`, in order.
  void set_values(std::vector<float> values);

  int64_t size() const { return totals_.samples; }
  // Each `round` has other masks.
  Sample at(int64_t index, uint64_t round) const;
  Sample operator[](int64_t index) const { return at(index, 0); }
  std::vector<Share> shares() const;

  int64_t tokens() const { return totals_.tokens; }
  int64_t targets() const { return totals_.targets; }
  int64_t longest() const { return totals_.longest; }
  int64_t longest_text() const { return totals_.longest_text; }
  int64_t truncated() const { return totals_.truncated; }
  int64_t without_targets() const { return totals_.without_targets; }
  // What each rank allocates for the set and its order. Mapped tokens are not in it: the kernel can drop them.
  int64_t bytes() const;
  // Equal for equal samples, weights and masking, on every machine and in every release: checkpoints store it.
  uint64_t hash() const;

 private:
  struct Part {
    SampleTable table;
    std::shared_ptr<const std::vector<int64_t>> picks;  // of the table's entries; null for all
    Share share;
  };
  struct Totals {
    int64_t samples = 0;
    int64_t tokens = 0;
    int64_t targets = 0;
    int64_t longest = 0;
    int64_t longest_text = 0;
    int64_t truncated = 0;
    int64_t without_targets = 0;
    bool draws_masks = false;
    uint64_t hash = 0;
  };

  std::pair<const SampleEntry&, const int32_t*> locate(int64_t index) const;
  void count_next();
  void recount();

  std::vector<Part> parts_;
  std::shared_ptr<SampleBuffer> added_;
  std::shared_ptr<const Masking> masking_;
  std::shared_ptr<const std::vector<float>> values_;
  Totals totals_;
};

}  // namespace trireme
