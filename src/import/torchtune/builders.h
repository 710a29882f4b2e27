#pragma once

// What torchtune's model builders build.

#include <cstdint>
#include <optional>
#include <string_view>

namespace trireme::import::torchtune {

// A size of 0 is left to the builder's arguments.
struct Builder {
  std::string_view model_type;  // of config.json
  double rope_base = 0;
  double rope_scale = 0;  // Llama 3.1's factor, or 0 for no scaling
  bool tied = false;
  double epsilon = 1e-5;
  int64_t head_size = 0;

  int64_t vocabulary = 0;
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t positions = 0;
};

// By a name without `lora_`: one of a size, as "llama3_1_8b", or a family's, as "llama3_1".
std::optional<Builder> find_builder(std::string_view name);

// Why there is none of that name.
std::string_view why_no_builder(std::string_view name);

// What a Llama builder takes for the MLP's width if it is given none.
int64_t default_mlp_width(int64_t width);

}  // namespace trireme::import::torchtune
