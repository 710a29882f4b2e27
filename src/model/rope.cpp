#include "model/rope.h"

#include <cmath>

namespace trireme {

std::vector<float> Rope::table(int64_t positions, bool of_queries) const {
  const int64_t pairs = std::ssize(frequencies);
  const int64_t rows = table_rows(positions);
  const int64_t first_long_row = rows > positions ? short_context() : rows;
  std::vector<float> values(rows * features());
  for (int64_t row = 0; row < rows; ++row) {
    const bool is_long = row >= first_long_row;
    const int64_t position = is_long ? row - first_long_row : row;
    const int64_t contexts = of_queries ? position / original_positions : 0;
    const double gain = amplitude * (1 + query_growth * std::log1p(contexts));
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<double>(position) * (is_long ? long_frequencies : frequencies)[i];
      values[row * features() + i] = static_cast<float>(gain * std::cos(angle));
      values[row * features() + pairs + i] = static_cast<float>(gain * std::sin(angle));
    }
  }
  return values;
}

std::vector<double> plain_frequencies(double theta, int64_t features) {
  std::vector<double> frequencies;
  for (int64_t i = 0; i < features; i += 2)
    frequencies.push_back(std::pow(theta, -static_cast<double>(i) / static_cast<double>(features)));
  return frequencies;
}

}  // namespace trireme
