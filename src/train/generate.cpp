#include "train/generate.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "data/encoder.h"
#include "device/cpu/cpu_device.h"
#include "device/trace/trace_device.h"
#include "job/inputs.h"
#include "step/decoder.h"

namespace trireme {
namespace {

std::vector<int32_t> prompt_ids(const std::string& prompt, const Tokenizer& tokenizer,
                                const Architecture& architecture) {
  std::vector<int32_t> ids;
  try {
    ids = encode_start(tokenizer, prompt);
    check_ids(ids, tokenizer, architecture.vocabulary);
  } catch (const BadRow& bad) {
    throw InputError("--prompt", bad.problem, bad.remedy);
  } catch (const InputError& error) {
    throw InputError("--prompt", error.what(), error.remedy());
  }
  if (ids.empty())
    throw InputError("--prompt", "it is empty, and this tokenizer adds no BOS to start from", "give some text");
  if (std::ssize(ids) >= architecture.rope.max_positions) {
    throw InputError(
        "--prompt",
        fmt::format("it has {} tokens, and the model allows {} in all", ids.size(), architecture.rope.max_positions),
        "shorten it");
  }
  return ids;
}

// Training ends samples with the tokenizer's EOS; a published model may list others.
std::vector<int32_t> stop_ids(Inputs& inputs) {
  std::vector<int32_t> ids = inputs.config().eos_ids;
  if (const auto eos = inputs.tokenizer().eos()) ids.push_back(*eos);
  if (const auto path = inputs.generation_config_file()) {
    const std::vector<int32_t> more = read_eos_ids(Json::read(*path, "correct the file or remove it"));
    ids.insert(ids.end(), more.begin(), more.end());
  }
  return ids;
}

int64_t decoder_bytes(const Architecture& architecture, DType dtype, int64_t positions) {
  TraceDevice trace;
  Arena arena(trace, Arena::kUnlimited);
  const Decoder decoder(architecture, dtype, positions, arena);
  const int64_t bytes = arena.used().total();
  if (const MemoryLimit limit = available_memory(); bytes > limit.bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a host that has {} ({})", format_bytes(bytes),
                                  format_bytes(limit.bytes), limit.source),
                      "use --precision bf16 and fewer --max-tokens, or a larger machine");
  }
  return bytes;
}

}  // namespace

Generation generate(const GenerationRequest& request, const OnDownload& on_download,
                    const std::function<void(std::string_view)>& on_text) {
  Inputs inputs(request.job, on_download);
  const Architecture& architecture = inputs.architecture();
  const std::vector<int32_t> prompt = prompt_ids(request.prompt, inputs.tokenizer(), architecture);
  const std::vector<int32_t> stops = stop_ids(inputs);
  const int64_t most = std::min(request.max_tokens, architecture.rope.max_positions - std::ssize(prompt));

  const auto device = make_cpu_device();
  const DType dtype = request.job.train.precision.value_or(device->info().fast_bf16 ? DType::kBF16 : DType::kF32);
  const int64_t positions = std::ssize(prompt) + most;
  Arena arena(*device, decoder_bytes(architecture, dtype, positions));
  Decoder decoder(architecture, dtype, positions, arena);
  decoder.load(*inputs.weights());

  // The prompt goes through the stream too, since a tokenizer may drop the space that starts a text.
  StreamDecoder stream(inputs.tokenizer());
  for (const int32_t id : prompt) stream.push(id);
  Generation generation;
  const auto emit = [&](const std::string& piece) {
    generation.text += piece;
    on_text(piece);
  };

  Sampler sampler(request.sampling);
  while (std::ssize(generation.ids) < most) {
    const int32_t id = sampler.next(
        decoder.advance(generation.ids.empty() ? prompt : std::span(std::as_const(generation.ids)).last(1)));
    generation.ended_by_eos = std::ranges::count(stops, id) > 0;
    if (generation.ended_by_eos) break;
    generation.ids.push_back(id);
    emit(stream.push(id));
  }
  emit(stream.finish());
  if (!generation.ended_by_eos && most < request.max_tokens)
    log::warning("stopped at the model's limit of {} positions", positions);
  return generation;
}

}  // namespace trireme
