#include "cli/embed_command.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "embed/embedder.h"
#include "train/inference_source.h"
#include "train/rank_device.h"

namespace trireme {
namespace {

// By EncodingSettings::Pooled.
constexpr std::array<std::string_view, 4> kPoolings = {"", "first", "last", "mean"};

EmbeddingRequest embedding_request(const Arguments& arguments, const Job& job) {
  const auto& options = arguments.embed;
  if (job.data.eval_samples > 0 || job.data.long_samples == LongSamples::kWindows || job.data.join_rows > 0) {
    throw InputError("command line",
                     "each row gets one vector, so rows are not counted as samples, joined or cut into windows",
                     "remove that key; data.eval_rows takes a slice of the rows");
  }
  EmbeddingRequest request{.job = job, .id_column = options.id_column, .output = expand_home(options.output)};
  if (!options.pooling.empty())
    request.pooling =
        static_cast<EncodingSettings::Pooled>(std::ranges::find(kPoolings, options.pooling) - kPoolings.begin());
  return request;
}

}  // namespace

std::string embed_rows(const Arguments& arguments, const Job& job, const Ranks& ranks, Console& console) {
  const OnDownload on_download = console.observer().download;
  EmbeddingRequest request;
  std::optional<InferenceSource> source;
  ranks.together([&] {
    request = embedding_request(arguments, job);
    source.emplace(request.job, on_download, Inputs::Use::kEmbed);
  });
  const RankDevice on(request.job, ranks);
  Embedder embedder(request, source->inputs(), on.device(), source->weights(), ranks, on_download);

  const EmbeddingRecipe& recipe = embedder.recipe();
  const std::string_view pooling = kPoolings[static_cast<size_t>(recipe.pooling)];
  log::info("pooling: {}{}, of up to {}", pooling, recipe.normalises ? ", then normalised" : "",
            count_of(recipe.max_length, "token"));
  const auto start = std::chrono::steady_clock::now();
  const EmbeddingCounts counts = embedder.run([&](double share) { console.show_share("embedding", share); });
  const double seconds = seconds_since(start);
  console.clear_progress();
  if (counts.truncated > 0)
    log::warning("cut {} at that length; data.max_length sets another", count_of(counts.truncated, "row"));
  log::info("wrote {}: {} of {} in {:.2f} s", printable(request.output.string()), count_of(counts.rows, "row"),
            count_of(counts.tokens, "token"), seconds);
  if (!arguments.json) return "";
  return json_line({{"rows", counts.rows},
                    {"tokens", counts.tokens},
                    {"truncated", counts.truncated},
                    {"width", source->inputs().architecture().width},
                    {"pooling", pooling},
                    {"normalised", recipe.normalises},
                    {"seconds", seconds},
                    {"peak_resident_bytes", peak_resident_bytes()}});
}

}  // namespace trireme
