#include "cli/examples.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace trireme {
namespace {

struct Example {
  std::string_view command;
  std::string_view line;
  std::string_view comment;
};

constexpr auto kExamples = std::to_array<Example>({
    {"", "trireme plan job.yaml", "will it fit?"},
    {"", "trireme train job.yaml", "train, or resume"},
    {"", "trireme generate runs/a --chat", "talk to the result"},
    {"", "trireme export runs/a model.gguf", "for llama.cpp"},
    {"train", "trireme train job.yaml", "run it again to resume"},
    {"train", "trireme train job.yaml optimizer.lr=1e-4 output=runs/b", "a variant"},
    {"train", "trireme train job.yaml model.lora.rank=16 model.quantize=nf4", "QLoRA"},
    {"train", "trireme train job.yaml --ranks 8", "on 8 GPUs"},
    {"plan", "trireme plan job.yaml", "on this machine"},
    {"plan", "trireme plan job.yaml --device rtx-4090", ""},
    {"plan", "trireme plan job.yaml --device h100 --ranks 64 --search", "the best layouts"},
    {"eval", "trireme eval job.yaml", "the model before training"},
    {"eval", "trireme eval job.yaml train.from=runs/a", "and after"},
    {"data", "trireme data job.yaml --limit 5", "the targets are marked"},
    {"prepare", "trireme prepare job.yaml", "on a host with a network"},
    {"import", "trireme import torchtune.yaml > job.yaml", ""},
    {"import", "trireme import ds_config.json -- --model_name_or_path MODEL --learning_rate 2e-5", ""},
    {"generate", "trireme generate runs/a --chat", ""},
    {"generate", "trireme generate runs/a --input test.jsonl --temperature 0 --score final_number", ""},
    {"embed", "trireme embed sentence-transformers/all-MiniLM-L6-v2 --input texts.jsonl --output vectors.parquet", ""},
    {"export", "trireme export runs/a model.gguf export.dtype=q8_0", "for llama.cpp"},
    {"export", "trireme export runs/a merged export.lora=merged", "a LoRA run as a whole model"},
    {"export", "trireme export my-adapter merged", "the same from PEFT's folder"},
    {"report", "trireme report runs/*", "compare them, and mark the best"},
    {"explain", "trireme explain runs/a", ""},
    {"explain", "trireme explain slurm-1234.out", ""},
    {"doctor", "trireme doctor --self-test", ""},
    {"doctor", "srun trireme doctor", "on every node of a job"},
    {"describe", "source <(trireme describe bash)", ""},
});

}  // namespace

std::string examples_for(std::string_view command) {
  size_t width = 0;
  for (const Example& example : kExamples) {
    if (example.command == command && !example.comment.empty()) width = std::max(width, example.line.size());
  }
  std::string text = "Examples:";
  for (const Example& example : kExamples) {
    if (example.command != command) continue;
    text += example.comment.empty() ? fmt::format("\n  {}", example.line)
                                    : fmt::format("\n  {:<{}}  # {}", example.line, width, example.comment);
  }
  return text;
}

}  // namespace trireme
