#include "data/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/pulse.h"
#include "base/threads.h"
#include "data/encoding/cutter.h"
#include "data/encoding/row_encoder.h"
#include "data/files/json_text.h"
#include "data/record_stream.h"
#include "data/rows/alpaca.h"
#include "data/rows/id_columns.h"
#include "data/rows/row_parser.h"

namespace trireme {
namespace {

DocumentPart piece_of(const Record& record) { return {record.first, record.last, record.context}; }

// Three blocks are under way at once: one is read, the one before is tokenised, and the one before that is written.
// The first two tasks of a round are the reading and the writing, so no thread waits while they are done.
class RowPipeline {
 public:
  RowPipeline(SampleSink& sink, std::span<const DataFile> files, const ReadOptions& options,
              const EncodingSettings& settings)
      : sink_(sink),
        files_(files),
        options_(options),
        settings_(settings),
        stream_(files, options, settings),
        encoder_(options, settings),
        cutter_(options, settings, samples_, report_),
        parsers_(thread_count()) {}

  ReadReport run(const std::function<void(double)>& on_progress) {
    sink_.start_at(stream_.first_row());
    const auto tasks = static_cast<size_t>(std::min(32 * thread_count(), 768));
    do {
      std::rotate(blocks_.begin(), blocks_.end() - 1, blocks_.end());
      std::atomic<size_t> next_task = 0;
      on_each_thread([&](int thread, int /*threads*/) {
        for (size_t task = next_task++; task < 2 + blocks_[1].task_ends.size(); task = next_task++) {
          if (task == 0) stream_.read(blocks_[0], tasks);
          if (task == 1) write(blocks_[2]);
          if (task > 1) encode(blocks_[1], task - 2, thread);
        }
      });
      if (on_progress) on_progress(stream_.share_done());
    } while (!blocks_[0].empty() || !blocks_[1].empty());
    cutter_.finish();
    return report_;
  }

 private:
  void encode(RowBlock& block, size_t task, int thread) {
    if (!parsers_[thread]) parsers_[thread] = std::make_unique<RowParser>(options_, settings_);
    for (size_t i = task == 0 ? 0 : block.task_ends[task - 1]; i < block.task_ends[task]; ++i) {
      Record& record = block.rows[i].record;
      try {
        if (record.fault) continue;
        if (const std::optional<Row> row = row_of(record, *parsers_[thread])) {
          encode(*row, block.rows[i]);
        } else {
          block.rows[i].left_out = true;
        }
      } catch (BadRow& bad) {
        record.fault = std::move(bad);
      }
      record.text = std::string();
    }
    pulse::beat();
  }

  void encode(const Row& row, RowInFlight& result) const {
    result.undesirable = row.is_undesirable;
    if (row.is_undesirable) return;
    result.document = encoder_.encode(row, piece_of(result.record));
    result.found_by = row.found_by;
    result.passed_over = row.passed_over;
    result.empty_response = row.has_empty_response && !options_.drop_empty && settings_.use == RowUse::kImitation;
    result.alpaca = row.alpaca;
  }

  // Plain text is a row with the one column "text".
  std::optional<Row> row_of(Record& record, RowParser& parser) const {
    if (!record.plain) return parser.parse(record.text);
    const bool is_as_written = options_.templates == Templates();
    if (is_as_written && settings_.use == RowUse::kImitation)
      return Row{.kind = Row::Kind::kText,
                 .text = std::move(record.text),
                 .channels = read_channels(Cells(), settings_.channels)};
    std::string json;
    append_json_string(record.text, json);
    return parser.parse(is_as_written && settings_.use == RowUse::kPrompts ? R"({"prompt":)" + json + "}" : json);
  }

  void write(RowBlock& block) {
    for (ReadReport::Note& note : block.notes) report_.note(std::move(note));
    for (RowInFlight& row : block.rows) {
      try {
        if (!row.record.fault && !row.left_out && !row.undesirable) cut(row);
      } catch (BadRow& bad) {
        row.record.fault = std::move(bad);
      }
      if (row.record.fault) reject(row, *row.record.fault);
      report_.left_out += row.left_out ? 1 : 0;
      report_.undesirable += row.undesirable ? 1 : 0;
      report_.rows += row.record.last ? 1 : 0;
    }
    if (block.failure) std::rethrow_exception(block.failure);
    if (!samples_.entries.empty()) sink_.append(samples_);
    samples_.entries.clear();
    samples_.words.clear();
    block = {};
  }

  // What is allowed, but is more often a slip. Each is said once.
  void note_oddities(const RowInFlight& row) {
    if (row.file != file_) found_by_ = row.found_by;
    file_ = row.file;
    if (row.found_by != found_by_ && !std::exchange(noted_mixed_rows_, true)) {
      report_.note({row.file, row.position(),
                    fmt::format("this row is read by its '{}', and those before it by their '{}'; data.columns would "
                                "hold all rows to the same columns",
                                row.found_by, found_by_)});
    }
    if (!row.passed_over.empty() && !std::exchange(noted_passed_over_, true)) {
      report_.note({row.file, row.position(),
                    fmt::format("this row and any like it are read by their '{}', and their '{}' is not used; "
                                "data.columns chooses",
                                row.found_by, row.passed_over)});
    }
    if (row.empty_response && !std::exchange(noted_empty_response_, true))
      report_.note({row.file, row.position(),
                    "the response is empty, so this row and any like it teach the model to stop at once"});
  }

  void cut(RowInFlight& row) {
    note_oddities(row);
    report_.unknown += row.document.unknown;
    report_.traits |= row.document.traits;
    report_.used_tokenizer |= row.document.used_tokenizer;
    if (options_.alpaca == AlpacaStyle::kAuto && row.alpaca != AlpacaStyle::kAuto) report_.found_alpaca = row.alpaca;
    for (const std::string& what : row.document.template_drops) ++report_.template_drops[what];
    for (const std::string& name : row.document.unread) {
      if (report_.unread.size() < ReadReport::kMostUnread) report_.unread.insert(name);
    }
    cutter_.add(std::move(row.document), piece_of(row.record), row.record.running);
  }

  // A piece is no row, and its document cannot do without it.
  void reject(const RowInFlight& row, const BadRow& bad) {
    const bool whole = row.record.first && row.record.last;
    if (!options_.skip_bad_rows || !whole) {
      throw InputError(
          files_[row.file].name + row.position(), bad.problem,
          bad.remedy + (whole && report_.rows > 0 ? "; data.skip_bad_rows=true leaves such rows out" : ""));
    }
    ++report_.skipped;
    report_.note({row.file, row.position(), "skipped: " + bad.problem});
  }

  SampleSink& sink_;
  std::span<const DataFile> files_;
  const ReadOptions& options_;
  const EncodingSettings& settings_;
  RecordStream stream_;
  RowEncoder encoder_;
  SampleBuffer samples_;
  ReadReport report_;
  Cutter cutter_;
  std::vector<std::unique_ptr<RowParser>> parsers_;
  std::array<RowBlock, 3> blocks_;
  int64_t file_ = -1;
  std::string_view found_by_;  // of that file's first row
  bool noted_mixed_rows_ = false;
  bool noted_passed_over_ = false;
  bool noted_empty_response_ = false;
};

class MemorySink : public SampleSink {
 public:
  void append(const SampleBuffer& samples) override { all_->append(samples); }
  void restart() override { *all_ = {}; }

  SampleTable table() const { return {all_->entries.data(), std::ssize(all_->entries), all_->words.data(), all_}; }

 private:
  std::shared_ptr<SampleBuffer> all_ = std::make_shared<SampleBuffer>();
};

// Fills in the options that follow from others.
ReadOptions with_implied(ReadOptions options) {
  if (options.long_samples == LongSamples::kAuto && (!options.since(2) || options.cut_end != CutEnd::kNone))
    options.long_samples = LongSamples::kTruncateRows;
  if (options.since(2)) return options;
  options.ignored.extras = true;
  if (options.pair_format == PairFormat::kAuto) options.pair_format = PairFormat::kRaw;
  if (options.tokenising.pair_tokens == PairTokens::kContinued) options.tokenising.pair_tokens = PairTokens::kApart;
  return options;
}

}  // namespace

ReadReport read_into(SampleSink& sink, std::span<const DataFile> files, const ReadOptions& options,
                     const EncodingSettings& settings, const std::function<void(double)>& on_progress) {
  ReadOptions resolved = with_implied(options);
  if ((settings.use == RowUse::kPrompts || settings.use == RowUse::kTexts) && options.text_unit == TextUnit::kFile)
    resolved.text_unit = TextUnit::kLine;
  try {
    return RowPipeline(sink, files, resolved, settings).run(on_progress);
  } catch (const AlpacaFound&) {
    // Since version 2, rows that are to be chats never come here.
    const bool as_chat = !options.since(2) && settings.chat_format && settings.chat_format() != nullptr;
    resolved.alpaca = as_chat ? AlpacaStyle::kChat : AlpacaStyle::kStanford;
    sink.restart();
    ReadReport report = RowPipeline(sink, files, resolved, settings).run(on_progress);
    report.found_alpaca = resolved.alpaca;
    return report;
  }
}

void survey_labels(std::span<const DataFile> files, const ReadOptions& options, LabelSurvey& survey) {
  constexpr size_t kTasksAtOnce = 64;
  ReadOptions plain = options;
  plain.pair_format = PairFormat::kRaw;
  plain.text_unit = TextUnit::kLine;
  const EncodingSettings settings{.use = RowUse::kLabels};
  RecordStream stream(files, plain, settings);
  RowParser parser(plain, settings);
  RowBlock block;
  for (stream.read(block, kTasksAtOnce); !block.empty(); stream.read(block, kTasksAtOnce)) {
    for (const RowInFlight& row : block.rows) {
      try {
        if (row.record.fault) throw BadRow(*row.record.fault);
        if (row.record.plain) throw BadRow{"plain text has no labels", "use a table, or JSON with 'text' and 'label'"};
        if (const std::optional<Row> read = parser.parse(row.record.text)) survey.add(read->label);
      } catch (const BadRow& bad) {
        if (!options.skip_bad_rows) throw InputError(files[row.file].name + row.position(), bad.problem, bad.remedy);
      }
    }
    if (block.failure) std::rethrow_exception(block.failure);
    pulse::beat();
  }
}

ReadSamples read_into_memory(std::span<const DataFile> files, const ReadOptions& options,
                             const EncodingSettings& settings) {
  MemorySink sink;
  ReadReport report = read_into(sink, files, options, settings, {});
  return {SampleSet(sink.table()), std::move(report)};
}

}  // namespace trireme
