#pragma once

// Each family's reader of config.json. Absent keys take the defaults of the family's config class in Transformers.

#include <span>

#include "model/architecture.h"
#include "model/families/rope_config.h"

namespace trireme {

struct Family {
  // What a reader is given.
  struct Source {
    Json config;
    std::string base;  // TensorNames::base
    std::span<const RopeKeys> rope;
  };

  std::string_view model_type;
  std::string_view model_class;  // empty if it is published only inside a wrapper
  std::string_view base;
  Architecture (*read)(const Source& source);
  std::span<const RopeKeys>
      rope;  // where its config has rope's settings, if both Transformers 4 and 5 could read them there
};

std::span<const Family> families();
// Null if there is none.
const Family* find_family(std::string_view model_type);

Architecture read_llama(const Family::Source& source);  // Llama 2, 3, 3.1 and 3.2, and SmolLM2
Architecture read_mistral(const Family::Source& source);
Architecture read_ministral3(const Family::Source& source);
Architecture read_qwen2(const Family::Source& source);  // and Qwen2.5
Architecture read_qwen3(const Family::Source& source);
Architecture read_qwen3_vl_text(const Family::Source& source);
Architecture read_smollm3(const Family::Source& source);
Architecture read_phi3(const Family::Source& source);  // and Phi-4
Architecture read_gemma2(const Family::Source& source);
Architecture read_gemma3(const Family::Source& source);
Architecture read_gemma4(const Family::Source& source);
Architecture read_gemma4_unified(const Family::Source& source);
Architecture read_qwen3_5(const Family::Source& source);  // and Qwen3.6
Architecture read_qwen3_5_moe(const Family::Source& source);
Architecture read_qwen3_moe(const Family::Source& source);
Architecture read_mixtral(const Family::Source& source);
Architecture read_gpt_oss(const Family::Source& source);
Architecture read_gpt2(const Family::Source& source);
Architecture read_mpt(const Family::Source& source);
Architecture read_bert(const Family::Source& source);
Architecture read_roberta(const Family::Source& source);
Architecture read_modernbert(const Family::Source& source);
Architecture read_life2vec(const Family::Source& source);

}  // namespace trireme
