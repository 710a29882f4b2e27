#include "embed/embedder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <numeric>

#include "base/json_writer.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/wording.h"
#include "data/prompt.h"
#include "data/reader.h"
#include "data/sample_buffer.h"
#include "device/trace/trace_device.h"
#include "job/data_files.h"
#include "job/data_messages.h"
#include "plan/resolve.h"

namespace trireme {
namespace {

constexpr int64_t kBatchSamples = 1024;

// The reader calls it among its threads, so it only holds the samples until those are done.
class PendingSamples final : public SampleSink {
 public:
  explicit PendingSamples(int64_t in_round) : in_round_(in_round) {}

  void append(const SampleBuffer& more) override {
    for (SampleEntry entry : more.entries) {
      if (rounds.empty() || std::ssize(rounds.back().entries) == in_round_) rounds.emplace_back();
      SampleBuffer& round = rounds.back();
      const auto first = more.words.begin() + std::exchange(entry.offset, std::ssize(round.words));
      round.words.insert(round.words.end(), first, first + entry.words());
      round.entries.push_back(entry);
    }
  }
  void start_at(int64_t row) override { first_row = row; }
  void restart() override { expect(false, "texts to embed are read once"); }

  int64_t first_row = 0;
  std::vector<SampleBuffer> rounds;

 private:
  int64_t in_round_;
};

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
void append_bytes(std::string_view bytes, std::vector<T>& values) {
  values.resize(values.size() + bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data() + values.size()) - bytes.size());
}

SampleSet view_of(const SampleBuffer& buffer) {
  return SampleSet(SampleTable{buffer.entries.data(), std::ssize(buffer.entries), buffer.words.data()});
}

// A run of the samples, with about an equal share of their tokens.
std::vector<Sample> share_of_rank(const SampleSet& samples, const Ranks& ranks) {
  std::vector<Sample> own;
  for (int64_t i = 0, before = 0; i < samples.size(); before += samples[i++].length()) {
    if (before * ranks.size() / samples.tokens() == ranks.rank()) own.push_back(samples[i]);
  }
  return own;
}

}  // namespace

Embedder::Embedder(const EmbeddingRequest& request, Inputs& inputs, Device& device,
                   const LoadedModel::OpenWeights& open_weights, const Ranks& ranks, const OnDownload& on_download)
    : request_(request), inputs_(inputs), ranks_(ranks) {
  ranks.together([&] {
    recipe_ = choose_recipe(request.job, inputs, request.pooling);
    if (ranks.leads()) open_files(on_download);
  });
  ranks.now(Activity::kLoading);
  ranks.together([&] { load(device, open_weights); });
}

void Embedder::open_files(const OnDownload& on_download) {
  files_ = files_of_set(request_.job, request_.job.data.eval, /*evaluates=*/true, "--input", on_download);
  for (const DataFile& file : files_) {
    if (std::error_code ignored; fs::equivalent(file.path, request_.output, ignored))
      throw InputError("--output", file.name + " is among the inputs", "name another file");
  }
  if (request_.id_column == VectorFile::kVectorColumn)
    throw InputError("--id", "that is the name of the vectors' own column", "rename it in the rows");
  output_.emplace(request_.output);
}

void Embedder::load(Device& device, const LoadedModel::OpenWeights& open_weights) {
  const DType dtype = resolve_precision(request_.job, device.info().fast_bf16);
  const int64_t usual_tokens = device.info().is_gpu() ? 16384 : std::min(512 * thread_count(), 4096);
  const StepSettings settings{.architecture = inputs_.architecture(),
                              .dtypes = {.compute = dtype},
                              .microbatch_tokens = std::max(usual_tokens, recipe_.max_length),
                              .batch = {kBatchSamples, recipe_.max_length}};
  TraceDevice trace;
  const int64_t bytes = Pooler(settings, trace, Arena::kUnlimited).bytes();
  require_room(device.info(), bytes, "a lower data.max_length");
  load_verified(pooler_.emplace(settings, device, bytes).state(), inputs_, open_weights, dtype);
  pooler_->prepare();
}

// A failure of rank 0's, such as a bad row, is kept until the others have been told that no round is to come.
EmbeddingCounts Embedder::run(const std::function<void(double)>& on_progress) {
  ranks_.now(Activity::kEvaluating);
  std::exception_ptr failure;
  try {
    if (ranks_.leads()) lead(on_progress);
  } catch (const SharedError&) {
    throw;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  while (pool_together({})) {
  }
  ranks_.now(Activity::kReporting);
  ranks_.on_leader([&] { failure ? std::rethrow_exception(failure) : output_->finish(); });
  return counts_;
}

void Embedder::lead(const std::function<void(double)>& on_progress) {
  const DataSection& data = request_.job.data;
  EncodingSettings settings = inputs_.encoding_settings();
  settings.use = RowUse::kTexts;
  settings.pooled = recipe_.pooling;
  settings.max_length = recipe_.max_length;
  settings.id_column = request_.id_column;
  ReadOptions options = data;
  options.rows = data.eval_rows;

  PendingSamples pending(kBatchSamples * ranks_.size());
  const auto flush = [&] {
    first_row_ = pending.first_row;
    for (const SampleBuffer& round : std::exchange(pending.rounds, {})) write(view_of(round), *pool_together(round));
  };
  on_progress(0);
  ReadReport report = read_into(pending, files_, options, settings, [&](double share) {
    flush();
    on_progress(share);
  });
  flush();
  if (report.unknown > 0)
    log::info("--input: the vocabulary lacks {}", count_of(std::exchange(report.unknown, 0), "token"));
  log_report("--input", files_, {{}, report}, recipe_.max_length);
  if (counts_.rows == 0) throw InputError("--input", files_.front().name + " has no rows", "name a file that has some");
  if (id_column_.empty() && counts_.rows < report.rows) {
    throw InputError("--input", "rows were left out, and none has an id by which to tell whose each vector is",
                     "give the rows an 'id', or name that column with --id");
  }
}

std::optional<std::vector<float>> Embedder::pool_together(const SampleBuffer& round) {
  SampleBuffer received;
  append_bytes(ranks_.world().exchange(bytes_of(round.entries)).front(), received.entries);
  if (received.entries.empty()) return std::nullopt;
  append_bytes(ranks_.world().exchange(bytes_of(round.words)).front(), received.words);
  std::vector<float> own;
  ranks_.together([&] {
    const SampleSet samples = view_of(received);
    const std::vector<Sample> share = share_of_rank(samples, ranks_);
    for (int64_t first = 0; first < std::ssize(share); first += kBatchSamples)
      pooler_->pool(std::span(share).subspan(first, std::min(kBatchSamples, std::ssize(share) - first)), own);
  });
  std::vector<float> all;
  for (const std::string& part : ranks_.world().exchange(bytes_of(own))) append_bytes(part, all);
  return all;
}

void Embedder::write(const SampleSet& round, std::vector<float> vectors) {
  const int64_t width = inputs_.architecture().width;
  VectorRows rows{.vectors = vectors};
  for (int64_t i = 0; i < round.size(); ++i, ++counts_.rows) {
    add_id(round[i], rows);
    const std::span<float> vector = std::span(vectors).subspan(i * width, width);
    const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
    if (!std::isfinite(length)) {
      throw RunError("", fmt::format("the vector of row {} is not finite", counts_.rows + 1),
                     "the model's weights are damaged, or its training diverged");
    }
    for (float& value : recipe_.normalises ? vector : std::span<float>())
      value = static_cast<float>(value / std::max(length, 1e-12));
  }
  counts_.tokens += round.tokens();
  counts_.truncated += round.truncated();
  output_->append(id_column_.empty() ? "row" : id_column_, rows);
}

void Embedder::add_id(const Sample& sample, VectorRows& rows) {
  const std::string cell = Prompt::of(sample)->row;
  const JsonValue named = cell.empty() ? JsonValue::object({{"", first_row_ + counts_.rows}}) : JsonValue::parse(cell);
  const JsonValue& id = named.front();
  const bool is_number = id.is_number_integer() && !(id.is_number_unsigned() && id.get<uint64_t>() > INT64_MAX);
  if (counts_.rows == 0) std::tie(id_column_, ids_are_texts_) = std::pair(named.begin().key(), !is_number);
  if (named.begin().key() != id_column_ || (!is_number && !ids_are_texts_)) {
    throw InputError("--input",
                     fmt::format("row {} has {}, which is not of the first row's kind", counts_.rows + 1,
                                 cell.empty() ? "no id" : "the id " + printable(shorten(cell))),
                     "give all rows whole numbers in one column, or all texts");
  }
  if (ids_are_texts_) {
    rows.texts.push_back(id.is_string() ? id.get<std::string>() : json_text(id));
  } else {
    rows.numbers.push_back(id.get<int64_t>());
  }
}

}  // namespace trireme
