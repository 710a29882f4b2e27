#pragma once

#include <functional>
#include <span>

#include "data/encoding/encoding_settings.h"
#include "data/files/data_file.h"
#include "data/read_options.h"
#include "data/read_report.h"
#include "data/sample.h"

namespace trireme {

// Where samples go as they are made. It is called by one thread at a time.
class SampleSink {
 public:
  SampleSink() = default;
  SampleSink(const SampleSink&) = delete;
  SampleSink& operator=(const SampleSink&) = delete;
  virtual ~SampleSink() = default;

  // Where the options' slice starts, among the rows of all files.
  virtual void start_at(int64_t /*row*/) {}
  virtual void append(const SampleBuffer& samples) = 0;
  // Forgets all that it was given.
  virtual void restart() = 0;
};

// Reads and tokenises the files on all threads, in memory that does not grow with them. The result does not depend on
// the number of threads. The first bad row is an InputError that names its line, unless bad rows are to be skipped.
ReadReport read_into(SampleSink& sink, std::span<const DataFile> files, const ReadOptions& options,
                     const EncodingSettings& settings, const std::function<void(double share_done)>& on_progress);

// Reads only the labels of rows to classify, which must be known before their samples are made.
void survey_labels(std::span<const DataFile> files, const ReadOptions& options, LabelSurvey& survey);

struct ReadSamples {
  SampleSet samples;
  ReadReport report;
};

ReadSamples read_into_memory(std::span<const DataFile> files, const ReadOptions& options,
                             const EncodingSettings& settings);

}  // namespace trireme
