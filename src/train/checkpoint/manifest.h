#pragma once

// A checkpoint's manifest.json. docs/checkpoints.md describes the format.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/window.h"
#include "model/base_hasher.h"
#include "train/loss_history.h"

namespace trireme {

// What tells one job from another.
struct JobRecord {
  static constexpr const char* kName = "record.json";  // in a run's folder
  // It goes up when a default changes; see former_defaults.h.
  static constexpr int kFormatVersion = 2;

  std::map<std::string, std::string> settings;      // every key, resolved, as YAML
  std::map<std::string, std::string> fingerprints;  // of what its files hold
  int ranks = 1;
  std::string adapter_base;                 // the model that its adapter is for, if it can export one
  TensorHashes base_hashes;                 // of the frozen weights that came from the model's files
  int started_in_version = kFormatVersion;  // the format of the run's first record, whose defaults it keeps

  std::string json() const;
  // An earlier format is migrated to the present one.
  static JobRecord parse(std::string_view text, const std::string& place);
};

// All that a run carries from one update to the next, besides tensors. The order of the samples and every random
// number follow from `update`.
struct RunState {
  struct Best {
    int64_t update = 0;
    double loss = 0;  // eval.metric, negated if more is better
  };

  int64_t update = 0;       // those done
  int64_t steps_taken = 0;  // those not skipped
  int64_t skipped_not_finite = 0;
  int64_t skipped_no_targets = 0;
  int64_t not_finite_in_a_row = 0;
  bool evaluation_pending = false;
  std::optional<double> loss;
  std::optional<double> eval_loss;
  std::optional<Best> best;
  int64_t updates = 0;            // that the run was to have
  double next_learning_rate = 0;  // by that schedule
  std::optional<double> save_seconds;
  LossHistory losses;
  std::optional<double> eval_score;
  std::optional<double> least_loss;  // as Best::loss, of all evaluations, whether their weights were kept or not
  int64_t evaluations_without_gain = 0;
};

struct Manifest {
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kName = "manifest.json";
  // A checksum covers this much of a file, so a rank checks what it reads without reading the rest.
  static constexpr int64_t kBlockBytes = int64_t{2} << 20;

  struct Part {
    std::string name;
    int64_t bytes = 0;
    std::vector<uint64_t> checksums;
  };

  // `count` elements of a logical tensor, which lie together from byte `offset` of a part.
  struct Slice {
    size_t part = 0;
    int64_t offset = 0;
    int64_t count = 0;
    Window window;
  };

  struct LogicalTensor {
    DType dtype = DType::kF32;
    std::vector<int64_t> shape;
    std::vector<Slice> slices;
  };

  RunState state;
  JobRecord job;
  std::vector<Part> parts;
  std::map<std::string, LogicalTensor, std::less<>> tensors;  // "weights/NAME", "mean/NAME" and "variance/NAME"

  // Adds another rank's parts and slices.
  void merge(const Manifest& other);
  std::string text() const;
};

// Throws Damage, or an InputError for a later format. Unless it is one rank's `fragment`, every tensor must be whole.
Manifest parse_manifest(std::string_view text, const std::string& place, bool fragment = false);

// A JSON object without its closing brace, completed by the checksum of its text.
std::string sealed(std::string_view text);

}  // namespace trireme
