#include "export/model_card.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/wording.h"
#include "job/job_file.h"
#include "store/model_source.h"

namespace trireme {

std::string model_card(const Architecture& architecture, const Provenance& provenance, bool is_adapter) {
  const Job& job = provenance.job;
  const Architecture& a = architecture;
  std::error_code ignored;
  const bool is_on_hub =
      job.model.pretrained && looks_like_hub_name(provenance.base) && !fs::exists(provenance.base, ignored);
  const std::string base = provenance.base.substr(0, provenance.base.find('@'));
  const char* task = a.classifier ? "text-classification" : (a.head.fills_masks ? "fill-mask" : "text-generation");

  std::string card = fmt::format("---\nlibrary_name: {}\npipeline_tag: {}\ntags: [trireme]\n",
                                 is_adapter ? "peft" : "transformers", task);
  if (is_on_hub) card += fmt::format("base_model: {}\n", json_string(base));
  card += fmt::format("---\n\n# {} {}\n\n{} by Trireme{}.\n\n", a.family, is_adapter ? "adapter" : "model",
                      provenance.updates > 0 ? "Trained" : "Exported",
                      is_on_hub ? fmt::format(" from `{}`", provenance.base) : "");
  if (a.quantization) {
    card +=
        fmt::format("Its base was quantised to {}. {}\n\n", name_of(a.quantization.format),
                    is_adapter ? "Load the base in the same way." : "These weights come from the quantised values.");
  }
  if (provenance.updates == 0) return card;

  card += fmt::format("| Setting | Value |\n|---|---|\n| Updates | {} |\n", format_count(provenance.updates));
  if (provenance.eval_loss) card += fmt::format("| Evaluation loss | {:.4f} |\n", *provenance.eval_loss);
  for (const Setting& setting : settings_of(job)) {
    for (const char* key :
         {"objective.name", "train.batch", "train.precision", "optimizer.name", "optimizer.lr", "schedule.name"}) {
      if (setting.key == key) card += fmt::format("| `{}` | {} |\n", key, setting.value);
    }
  }
  if (a.lora) card += fmt::format("| LoRA | rank {}, alpha {:g} |\n", a.lora.rank, a.lora.alpha);
  return card;
}

}  // namespace trireme
