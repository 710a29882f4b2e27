#pragma once

#include <cstdint>
#include <vector>

namespace trireme {

// Rotary positions, with any scaling already applied.
struct Rope {
  // Radians per position, for each pair of features; empty for no rotation. They may cover only the start of a head.
  std::vector<double> frequencies;
  double amplitude = 1;  // multiplies the sines and cosines
  int64_t max_positions = 0;
  double dynamic_factor = 0;  // of a scaling that starts past `max_positions`; 0 for none

  int64_t original_positions = 0;        // L, for the next two
  std::vector<double> long_frequencies;  // LongRoPE's, for all of a sample that is longer than L
  double query_growth = 0;               // b: a query is multiplied by 1 + b ln(1 + floor(position / L))

  // How the frequencies came about, for formats that store that in their place.
  struct Origin {
    enum class Scaling { kNone, kLinear, kYarn, kOther };

    double theta = 0;
    Scaling scaling = Scaling::kNone;
    double factor = 1;
    int64_t original_positions = 0;  // these two are YaRN's
    bool has_usual_ramp = true;

    bool operator==(const Origin&) const = default;
  } origin;

  explicit operator bool() const { return !frequencies.empty(); }
  int64_t features() const { return 2 * std::ssize(frequencies); }
  bool scales_queries(int64_t positions) const { return query_growth != 0 && positions > original_positions; }
  // In a sample that is longer than this, unless it is 0, a token's row of the table is its position plus this.
  int64_t short_context() const { return long_frequencies.empty() ? 0 : original_positions; }

  // op::Rope's table, for samples of up to `positions`. Angles are worked out in fp64, whatever the model's precision.
  std::vector<float> table(int64_t positions, bool of_queries = false) const;
  int64_t table_rows(int64_t positions) const {
    return positions + (positions > short_context() ? short_context() : 0);
  }

  bool operator==(const Rope&) const = default;
};

// The frequencies with no scaling.
std::vector<double> plain_frequencies(double theta, int64_t features);

}  // namespace trireme
