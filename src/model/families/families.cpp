#include "model/families/families.h"

#include <algorithm>
#include <array>

namespace trireme {
namespace {

using enum RopeKeys::Rules;

constexpr std::array kUsualRope = {RopeKeys{}};
constexpr std::array kMinistralRope = {RopeKeys{.rules = kMinistral}};
constexpr std::array kPhiRope = {RopeKeys{.rules = kPhi}};
constexpr std::array kQwenVlRope = {RopeKeys{5e5}};
constexpr std::array kSmolRope = {RopeKeys{2e6}};
constexpr std::array kMixtralRope = {RopeKeys{1e6}};
constexpr std::array kQwen35Rope = {RopeKeys{.rules = kQwen35}};
constexpr std::array kGptOssRope = {RopeKeys{1.5e5, kGptOss}};
// Where layers differ, the full ones come first.
constexpr std::array kGemma3Rope = {
    RopeKeys{1e6, kUsual, "full_attention"},
    RopeKeys{1e4, kUsual, "sliding_attention", "rope_local_base_freq", /*is_scaled=*/false}};
constexpr std::array kModernBertRope = {RopeKeys{1.6e5, kUsual, "full_attention", "global_rope_theta"},
                                        RopeKeys{1e4, kUsual, "sliding_attention", "local_rope_theta"}};

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", "model.", read_llama, kUsualRope},
    Family{"mistral", "MistralForCausalLM", "model.", read_mistral, kUsualRope},
    Family{"ministral3", "Ministral3ForCausalLM", "model.", read_ministral3, kMinistralRope},
    Family{"qwen2", "Qwen2ForCausalLM", "model.", read_qwen2, kUsualRope},
    Family{"qwen3", "Qwen3ForCausalLM", "model.", read_qwen3, kUsualRope},
    Family{"qwen3_vl_text", "", "", read_qwen3_vl_text, kQwenVlRope},
    Family{"smollm3", "SmolLM3ForCausalLM", "model.", read_smollm3, kSmolRope},
    Family{"phi3", "Phi3ForCausalLM", "model.", read_phi3, kPhiRope},
    Family{"gemma2", "Gemma2ForCausalLM", "model.", read_gemma2, kUsualRope},
    Family{"gemma3_text", "Gemma3ForCausalLM", "model.", read_gemma3, kGemma3Rope},
    Family{"gemma4_text", "Gemma4ForCausalLM", "model.", read_gemma4},
    Family{"gemma4_unified_text", "Gemma4UnifiedForCausalLM", "model.", read_gemma4_unified},
    Family{"qwen3_5_text", "Qwen3_5ForCausalLM", "model.", read_qwen3_5, kQwen35Rope},
    Family{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", "model.", read_qwen3_5_moe, kQwen35Rope},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", "model.", read_qwen3_moe, kUsualRope},
    Family{"mixtral", "MixtralForCausalLM", "model.", read_mixtral, kMixtralRope},
    Family{"gpt_oss", "GptOssForCausalLM", "model.", read_gpt_oss, kGptOssRope},
    Family{"gpt2", "GPT2LMHeadModel", "transformer.", read_gpt2},
    Family{"mpt", "MPTForCausalLM", "transformer.", read_mpt},
    Family{"bert", "BertForMaskedLM", "bert.", read_bert},
    Family{"roberta", "RobertaForMaskedLM", "roberta.", read_roberta},
    Family{"xlm-roberta", "XLMRobertaForMaskedLM", "roberta.", read_roberta},
    Family{"modernbert", "ModernBertForMaskedLM", "model.", read_modernbert, kModernBertRope},
    Family{"life2vec", "Life2Vec", "transformer.", read_life2vec},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Family* find_family(std::string_view model_type) {
  const auto* found = std::ranges::find(kFamilies, model_type, &Family::model_type);
  return found == kFamilies.end() ? nullptr : found;
}

}  // namespace trireme
