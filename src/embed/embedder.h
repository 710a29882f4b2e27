#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/files/data_file.h"
#include "data/files/vector_file.h"
#include "embed/recipe.h"
#include "generate/loaded_model.h"
#include "step/pooler.h"
#include "supervise/ranks.h"

namespace trireme {

struct EmbeddingRequest {
  Job job;  // of which `model`, `data` and train.precision count; data.eval has the rows
  std::optional<EncodingSettings::Pooled> pooling;
  std::string id_column;  // empty for the usual ones
  fs::path output;
};

struct EmbeddingCounts {
  int64_t rows = 0;
  int64_t tokens = 0;
  int64_t truncated = 0;
};

// Writes a vector for each row of a file. Rank 0 reads and writes, a round of rows at a time, and every rank pools its
// share of them with a whole model of its own.
class Embedder {
 public:
  // All ranks make one, and call `run`. The arguments must outlive it.
  Embedder(const EmbeddingRequest& request, Inputs& inputs, Device& device,
           const LoadedModel::OpenWeights& open_weights, const Ranks& ranks, const OnDownload& on_download);

  const EmbeddingRecipe& recipe() const { return recipe_; }
  // The counts are rank 0's.
  EmbeddingCounts run(const std::function<void(double share_done)>& on_progress);

 private:
  void open_files(const OnDownload& on_download);
  void load(Device& device, const LoadedModel::OpenWeights& open_weights);
  void lead(const std::function<void(double)>& on_progress);
  // Rank 0 gives the round, and gets its vectors. Nothing once it gives an empty one.
  std::optional<std::vector<float>> pool_together(const SampleBuffer& round);
  void write(const SampleSet& round, std::vector<float> vectors);
  void add_id(const Sample& sample, VectorRows& rows);

  const EmbeddingRequest& request_;
  Inputs& inputs_;
  const Ranks& ranks_;
  EmbeddingRecipe recipe_{};
  std::vector<DataFile> files_;
  std::optional<VectorFile> output_;
  std::optional<Pooler> pooler_;
  std::string id_column_;  // these two follow the first row; the name is empty if rows are numbered
  bool ids_are_texts_ = false;
  EmbeddingCounts counts_;
  int64_t first_row_ = 0;
};

}  // namespace trireme
