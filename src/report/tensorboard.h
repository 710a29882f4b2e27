#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"

namespace trireme::report {

// TensorBoard's event files: one for each start of a run, which together hold each step once.
class TensorBoard {
 public:
  // Goes on after `update`. What earlier starts wrote past that is cut off, and so is that update's evaluation if it
  // is to be made again.
  TensorBoard(const fs::path& folder, int64_t update, bool evaluation_pending);

  // A line of metrics.jsonl. Its numbers become train/NAME, or eval/NAME or eval/SET/NAME.
  void add(std::string_view metrics);

 private:
  void write_event(int64_t step, const std::string& contents);

  File file_;
};

}  // namespace trireme::report
