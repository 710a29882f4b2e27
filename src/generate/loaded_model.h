#pragma once

#include <memory>
#include <optional>

#include "comm/single.h"
#include "job/inputs.h"
#include "parallel/training_state.h"
#include "step/decoder.h"

namespace trireme {

// A whole model on one device, for generating. It is loaded when first needed.
class LoadedModel {
 public:
  using OpenWeights = std::function<std::shared_ptr<const WeightSource>(DType precision)>;

  LoadedModel(const Job& job, Inputs& inputs, Device& device, OpenWeights open_weights);

  // One with room for prompts and replies of these lengths, and for as many of the texts as suit the device. To grow,
  // it loads the model again, so it takes twice what it had.
  Decoder& decoder_for(DecodingLimits wanted);

 private:
  struct Loaded {
    Loaded(const Architecture& architecture, DType dtype, const DecodingLimits& limits, Device& device, int64_t bytes);

    Arena arena;
    SingleRank world;
    Mesh mesh;
    Placement placement;
    TrainingState state;
    Decoder decoder;
  };

  Inputs& inputs_;
  Device& device_;
  OpenWeights open_weights_;
  DType dtype_;
  std::unique_ptr<Loaded> loaded_;
};

// Throws a MemoryError, whose remedy names what there could be `less` of.
void require_room(const DeviceInfo& device, int64_t bytes, std::string_view less);
// Refuses a base that is not the one on which an adapter was trained.
void load_verified(TrainingState& state, Inputs& inputs, const LoadedModel::OpenWeights& open_weights, DType dtype);

// For a process that is no rank of a job: a GPU if the job can have one.
std::unique_ptr<Device> open_device_alone(const Job& job);

}  // namespace trireme
