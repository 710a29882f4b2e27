#include "import/torchtune/builders.h"

#include <algorithm>
#include <array>
#include <utility>

namespace trireme::import::torchtune {
namespace {

constexpr Builder kLlama2{.model_type = "llama", .rope_base = 1e4};
constexpr Builder kCodeLlama{.model_type = "llama", .rope_base = 1e6};
constexpr Builder kLlama3{.model_type = "llama", .rope_base = 5e5};
constexpr Builder kLlama31{.model_type = "llama", .rope_base = 5e5, .rope_scale = 8};
constexpr Builder kLlama32{.model_type = "llama", .rope_base = 5e5, .rope_scale = 32, .tied = true};
constexpr Builder kMistral{.model_type = "mistral", .rope_base = 1e4};
constexpr Builder kAnyQwen{.model_type = "qwen2", .rope_base = 1e6};
constexpr Builder kQwen2{.model_type = "qwen2", .rope_base = 1e6, .epsilon = 1e-6};
constexpr Builder kTiedQwen2{.model_type = "qwen2", .rope_base = 1e6, .tied = true, .epsilon = 1e-6};
constexpr Builder kQwen3{.model_type = "qwen3", .rope_base = 1e6, .epsilon = 1e-6, .head_size = 128};
constexpr Builder kTiedQwen3{.model_type = "qwen3", .rope_base = 1e6, .tied = true, .epsilon = 1e-6, .head_size = 128};

constexpr Builder sized(Builder family, const std::array<int64_t, 7>& sizes) {
  family.vocabulary = sizes[0];
  family.blocks = sizes[1];
  family.heads = sizes[2];
  family.kv_heads = sizes[3];
  family.width = sizes[4];
  family.mlp_width = sizes[5];
  family.positions = sizes[6];
  return family;
}

using Named = std::pair<std::string_view, Builder>;

constexpr std::array kBuilders = {
    Named{"llama2", kLlama2},
    Named{"llama3", kLlama3},
    Named{"llama3_1", kLlama31},
    Named{"llama3_2", kLlama32},
    Named{"mistral", kMistral},
    Named{"qwen2", kAnyQwen},
    Named{"qwen3", kAnyQwen},  // which has Qwen2's biases and no heads' norms, unless its arguments say otherwise
    Named{"llama2_7b", sized(kLlama2, {32000, 32, 32, 32, 4096, 11008, 4096})},
    Named{"llama2_13b", sized(kLlama2, {32000, 40, 40, 40, 5120, 13824, 4096})},
    Named{"llama2_70b", sized(kLlama2, {32000, 80, 64, 8, 8192, 28672, 4096})},
    Named{"code_llama2_7b", sized(kCodeLlama, {32016, 32, 32, 32, 4096, 11008, 16384})},
    Named{"code_llama2_13b", sized(kCodeLlama, {32016, 40, 40, 40, 5120, 13824, 16384})},
    Named{"code_llama2_70b", sized(kCodeLlama, {32016, 80, 64, 8, 8192, 28672, 16384})},
    Named{"llama3_8b", sized(kLlama3, {128256, 32, 32, 8, 4096, 14336, 8192})},
    Named{"llama3_70b", sized(kLlama3, {128256, 80, 64, 8, 8192, 28672, 8192})},
    Named{"llama3_1_8b", sized(kLlama31, {128256, 32, 32, 8, 4096, 14336, 131072})},
    Named{"llama3_1_70b", sized(kLlama31, {128256, 80, 64, 8, 8192, 28672, 131072})},
    Named{"llama3_1_405b", sized(kLlama31, {128256, 126, 128, 8, 16384, 53248, 131072})},
    Named{"llama3_2_1b", sized(kLlama32, {128256, 16, 32, 8, 2048, 8192, 131072})},
    Named{"llama3_2_3b", sized(kLlama32, {128256, 28, 24, 8, 3072, 8192, 131072})},
    Named{"llama3_3_70b", sized(kLlama31, {128256, 80, 64, 8, 8192, 28672, 131072})},
    Named{"mistral_7b", sized(kMistral, {32000, 32, 32, 8, 4096, 14336, 32768})},
    Named{"qwen2_0_5b", sized(kTiedQwen2, {151936, 24, 14, 2, 896, 4864, 32768})},
    Named{"qwen2_1_5b", sized(kTiedQwen2, {151936, 28, 12, 2, 1536, 8960, 32768})},
    Named{"qwen2_7b", sized(kQwen2, {152064, 28, 28, 4, 3584, 18944, 32768})},
    Named{"qwen2_5_0_5b", sized(kTiedQwen2, {151936, 24, 14, 2, 896, 4864, 32768})},
    Named{"qwen2_5_1_5b_base", sized(kTiedQwen2, {151936, 28, 12, 2, 1536, 8960, 131072})},
    Named{"qwen2_5_1_5b_instruct", sized(kTiedQwen2, {151936, 28, 12, 2, 1536, 8960, 32768})},
    Named{"qwen2_5_3b", sized(kTiedQwen2, {151936, 36, 16, 2, 2048, 11008, 32768})},
    Named{"qwen2_5_7b_base", sized(kQwen2, {152064, 28, 28, 4, 3584, 18944, 131072})},
    Named{"qwen2_5_7b_instruct", sized(kQwen2, {152064, 28, 28, 4, 3584, 18944, 32768})},
    Named{"qwen2_5_14b_base", sized(kAnyQwen, {152064, 48, 40, 8, 5120, 13824, 131072})},
    Named{"qwen2_5_14b_instruct", sized(kQwen2, {152064, 48, 40, 8, 5120, 13824, 32768})},
    Named{"qwen2_5_32b_base", sized(kAnyQwen, {152064, 64, 40, 8, 5120, 27648, 131072})},
    Named{"qwen2_5_32b_instruct", sized(kQwen2, {152064, 64, 40, 8, 5120, 27648, 32768})},
    Named{"qwen2_5_72b_base", sized(kAnyQwen, {152064, 80, 64, 8, 8192, 29568, 131072})},
    Named{"qwen2_5_72b_instruct", sized(kQwen2, {152064, 80, 64, 8, 8192, 29568, 32768})},
    Named{"qwen3_0_6b_base", sized(kTiedQwen3, {151936, 28, 16, 8, 1024, 3072, 32768})},
    Named{"qwen3_0_6b_instruct", sized(kTiedQwen3, {151936, 28, 16, 8, 1024, 3072, 40960})},
    Named{"qwen3_1_7b_base", sized(kTiedQwen3, {151936, 28, 16, 8, 2048, 6144, 32768})},
    Named{"qwen3_1_7b_instruct", sized(kTiedQwen3, {151936, 28, 16, 8, 2048, 6144, 40960})},
    Named{"qwen3_4b_base", sized(kTiedQwen3, {151936, 36, 32, 8, 2560, 9728, 32768})},
    Named{"qwen3_4b_instruct", sized(kTiedQwen3, {151936, 36, 32, 8, 2560, 9728, 40960})},
    Named{"qwen3_8b_base", sized(kQwen3, {151936, 36, 32, 8, 4096, 12288, 32768})},
    Named{"qwen3_8b_instruct", sized(kQwen3, {151936, 36, 32, 8, 4096, 12288, 40960})},
    Named{"qwen3_14b_base", sized(kQwen3, {151936, 40, 40, 8, 5120, 17408, 32768})},
    Named{"qwen3_14b_instruct", sized(kQwen3, {151936, 40, 40, 8, 5120, 17408, 40960})},
    Named{"qwen3_32b", sized(kQwen3, {151936, 64, 64, 8, 5120, 25600, 40960})},
};

using Reason = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kScores = "it scores texts, and does not predict tokens";
constexpr std::array kReasons = {
    Reason{"vision", "it reads images"},
    Reason{"llama4", "it is a mixture of experts that reads images"},
    Reason{"moe", "torchtune has no such builder; give a job of Trireme's own its Hugging Face model"},
    Reason{"reward", kScores},
    Reason{"classifier", kScores},
    Reason{"gemma", "Gemma's builders are not translated; give a job of Trireme's own its Hugging Face model"},
    Reason{"phi", "Phi's builders are not translated; give a job of Trireme's own its Hugging Face model"},
};

}  // namespace

std::optional<Builder> find_builder(std::string_view name) {
  const auto* const found = std::ranges::find(kBuilders, name, &Named::first);
  return found == kBuilders.end() ? std::nullopt : std::optional(found->second);
}

std::string_view why_no_builder(std::string_view name) {
  for (const auto& [part, reason] : kReasons) {
    if (name.find(part) != std::string_view::npos) return reason;
  }
  return "it is none of torchtune's builders of Llama, Mistral and Qwen, and Python cannot be run here";
}

int64_t default_mlp_width(int64_t width) {
  constexpr int64_t kMultiple = 256;
  return (4 * (2 * width / 3) + kMultiple - 1) / kMultiple * kMultiple;
}

}  // namespace trireme::import::torchtune
