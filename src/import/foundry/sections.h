#pragma once

// The parts of LLM Foundry's importer. It follows Foundry 0.22 with Composer 0.32.

#include <cstdint>
#include <string_view>

#include "import/translation.h"
#include "job/duration.h"

namespace trireme::import::foundry {

KeyRules rules();

// What an update takes, over all ranks.
struct Batch {
  int64_t rows = 0;
  int64_t row_length = 0;
  bool packed = false;  // several samples to a row
};

// One of Composer's times. A bare number is epochs, and hours, minutes and seconds become minutes.
Duration read_time(const Entry& entry, Duration fallback, const Batch& batch);
// The same as a job's value, in which an interval of 0 is null.
Yaml read_interval(const Entry& entry, Duration fallback, const Batch& batch);

void translate_model(Translation& job);
void translate_tokenizer(Translation& job);
Batch translate_loaders(Translation& job);
void translate_optimization(Translation& job, const Batch& batch);
void translate_layout(Translation& job, const Batch& batch);
void translate_loading(Translation& job);
void translate_saving(Translation& job, const Batch& batch);
void translate_monitors(Translation& job, const Batch& batch);

// Whether MPT is told to keep attention within each document of a row.
Entry separates_documents(Translation& job);

// Whether it is a URL of a store other than S3, such as oci:// or dbfs:/.
bool is_foreign_store(std::string_view place);

}  // namespace trireme::import::foundry
