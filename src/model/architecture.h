#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/event_embedding.h"
#include "model/layers/attention.h"
#include "model/layers/gated_delta.h"
#include "model/layers/layer_input.h"
#include "model/layers/local_global_attention.h"
#include "model/layers/mlp.h"
#include "model/layers/moe.h"
#include "model/layers/norm.h"
#include "model/quantization.h"

namespace trireme {

template <LayerSpec... Specs>
using OneOf = std::variant<Specs...>;

// One residual connection: stream + gain * dropout(after(body(before(stream)))).
struct SublayerSpec {
  std::optional<NormSpec> before;
  OneOf<AttentionSpec, MlpSpec, GatedDeltaSpec, MoeSpec, LayerInputSpec, LocalGlobalAttentionSpec> body;
  std::optional<NormSpec> after;
  float dropout = 0;
  // The branch is added to the output of `before`, and not to its input. That is how a post-norm model runs: each of
  // its norms begins the next sublayer, and the first is the embedding's.
  bool norms_stream = false;
  float stream_dropout = 0;  // on that output
  std::optional<GainSpec> gain;

  bool operator==(const SublayerSpec&) const = default;
};

// What a pipeline stage takes whole, and ZeRO gathers at once.
struct BlockSpec {
  std::vector<SublayerSpec> sublayers;
  std::string output_scale;  // a tensor of one element, which multiplies the stream and never trains; empty for none

  // The sums and the conjunction of what its sublayers' specs say; see LayerSpec.
  double weights_per_token(int64_t width) const;
  double mixing_flops(int64_t length) const;
  bool splits_over(int degree) const;

  bool operator==(const BlockSpec&) const = default;
};

// A projection, an activation and perhaps a norm between the last norm and the logits.
struct TransformSpec {
  std::string module;
  bool bias = false;
  op::Function activation = op::Function::kGelu;
  std::optional<NormSpec> norm;
  std::optional<GainSpec> length;  // in place of `norm`: ScaleNorm, which gives each row this length

  bool operator==(const TransformSpec&) const = default;
};

struct HeadSpec {
  bool tied = false;         // its matrix is the embedding
  bool fills_masks = false;  // a position predicts its own token, and not the next
  std::optional<TransformSpec> transform;
  bool bias = false;
  float scale = 1;
  float soft_cap = 0;                     // see op::Function::kSoftCap; 0 for none
  float dropout = 0;                      // on the transform's input, and on its output
  std::optional<CentringSpec> unit_rows;  // its matrix counts as a UnitTable

  bool operator==(const HeadSpec&) const = default;
};

// A head that gives a whole text a few logits, from the mean of some of its tokens: its first, its last, or all.
struct ClassifierSpec {
  enum class Pooling { kFirst, kLast, kMean };

  Pooling pooling = Pooling::kLast;
  int64_t pad_id = -1;  // the last token is the last that is not this one, as in Transformers
  float pooled_dropout = 0;
  std::optional<TransformSpec> transform;
  float dropout = 0;
  std::string module;
  bool bias = false;
  int64_t classes = 1;  // 0 for a model that only pools, and has no head at all
  bool is_new = false;  // the model's files have no such head, or one for other classes

  bool operator==(const ClassifierSpec&) const = default;
};

// A classifier of each sample's first token that trains beside the head, on a class that comes with the sample.
struct AuxiliaryHeadSpec {
  ClassifierSpec classifier;
  std::string column;                // of the data
  float loss_weight = 0;             // the head's loss has the rest
  std::vector<float> class_weights;  // these two are as in op::ClassLoss
  float smoothing = 0;

  bool operator==(const AuxiliaryHeadSpec&) const = default;
};

// How files that have a tensor for each expert name them. In memory, Transformers stacks them.
struct ExpertFiles {
  std::string gate;  // empty for a family that has no such files
  std::string up;
  std::string down;
  std::string mlp = "mlp";   // the module that holds the experts and their router
  bool are_targets = false;  // PEFT takes these names for the experts' too, where they are all of a target

  bool operator==(const ExpertFiles&) const = default;
};

// What a family calls the modules outside its blocks: their tensors' names in Transformers without ".weight".
struct TensorNames {
  std::string base;   // the start of most names, which files of a model without its head leave out
  std::string block;  // followed by a block's number and a dot
  std::string embedding;
  std::string positions;
  std::string head;
  std::string head_bias;             // files may have it here, or in `head`, or in both
  bool transposed = false;           // the blocks' matrices are stored as [inputs, outputs]
  std::vector<std::string> derived;  // the endings of buffers that old files hold but that follow from the config
  std::vector<std::string> unused;   // the starts of tensors that files may hold, though no layer computes with them
  ExpertFiles experts;

  std::string in_block(int64_t index) const { return block + std::to_string(index) + "."; }
  bool operator==(const TensorNames&) const = default;
};

// Further ids that each token has, such as its segment. They get an embedding of their own.
struct IdChannel {
  std::string name;  // of the data's column
  int64_t size = 0;
  std::string module;
  bool is_new = false;  // the model's files do not have it
  int64_t least = 0;    // its numbers run from this to below `size`

  bool operator==(const IdChannel&) const = default;
};

// Matrices that start from scratch are normal. Norms start with a gain of 1, and biases at 0.
struct Initialiser {
  float deviation = 0;
  bool by_fan_in = false;   // divides the deviation by the root of a matrix's inputs
  float residual_gain = 1;  // multiplies it for the projections that end a branch, and for a head's transform
  float cutoff = 0;         // in deviations, beyond which a value is drawn again; 0 for none
  // In place of all that: as PyTorch starts a Linear and its bias, and tables uniform within `deviation`.
  bool is_uniform = false;
  std::string unknown_kind;  // where the config asks for another way, which matters only from scratch

  bool operator==(const Initialiser&) const = default;
};

// Low-rank adapters: a projection's weight counts as W + scale B A, of which A and B train.
struct Lora {
  int64_t rank = 0;  // 0 for none
  double alpha = 0;
  float dropout = 0;
  bool rank_stabilised = false;
  std::vector<std::string> targets;  // endings of modules' names; empty for all the blocks' projections
  std::vector<int32_t> tokens;       // ids, in rising order, whose rows of the embedding and the head train too

  bool only_runs = false;  // they are a saved adapter's, in a job that trains nothing

  explicit operator bool() const { return rank > 0; }
  // An adapter that stands for several has a multiple of the rank, and the same multiple of alpha.
  float scale(int64_t own_rank) const;
  float scale() const { return scale(rank); }
  bool operator==(const Lora&) const = default;
};

// A model, as a description. A family is a function that fills this in from config.json.
struct Architecture {
  std::string family;
  std::string model_class;           // its language model in Transformers, for a config's `architectures`
  bool runs_in_transformers = true;  // false if that class would load the weights and compute something else
  bool is_wrapped = false;           // it is the text model of a multimodal one; see wrapper.h
  TensorNames names;

  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t max_positions = 0;

  int64_t padding_id = -1;        // its embedding row gets no gradient from the lookup, as in torch.nn.Embedding
  float embedding_scale = 1;      // rounded to the matmuls' dtype, as Transformers rounds it to the weights'
  int64_t learned_positions = 0;  // rows of their table
  int64_t first_position = 0;     // the row of a sample's first token
  std::vector<IdChannel> channels;
  float embedding_dropout = 0;
  std::optional<LayerInputsSpec> layer_inputs;
  std::optional<EventEmbeddingSpec> event_embedding;  // takes the place of the sum of plain tables

  std::vector<BlockSpec> blocks;
  NormSpec final_norm;  // with no module for none
  HeadSpec head;
  std::optional<ClassifierSpec> classifier;  // takes the place of the head, of which only `fills_masks` then counts
  std::optional<AuxiliaryHeadSpec> auxiliary_head;
  float balancing_weight = 0;        // of the loss that evens out the experts' load; 0 for none
  float usual_balancing_weight = 0;  // the config's, whether it turns that loss on or not
  Initialiser initialiser;
  Quantization quantization;

  // What a job changes.
  int64_t stored_vocabulary = 0;  // rows in the model's files, if the tables have grown since
  bool stored_tied = false;       // the model's files tie the tables, so an untied head starts as a copy
  bool has_new_tokens = false;    // so the tables train in full even with adapters
  Lora lora;
  std::vector<std::string> frozen;     // see `is_frozen_by`
  std::vector<std::string> undecayed;  // patterns like those, for weight decay

  int64_t depth() const { return std::ssize(blocks); }
  const std::string& logit_bias_module() const { return head.tied ? names.head_bias : names.head; }
  // All the sublayers of one kind, in order.
  template <LayerSpec Spec>
  std::vector<Spec*> all() {
    return all_in<Spec>(blocks);
  }
  template <LayerSpec Spec>
  std::vector<const Spec*> all() const {
    return all_in<const Spec>(blocks);
  }

  // The blocks' sizes, each once.
  std::vector<NamedSize> block_sizes() const;
  bool has_dropout() const;
  // Whether a target of `lora` names the output head.
  bool adapts_head() const;
  bool has_head_dropout() const { return head.dropout > 0 || (lora.dropout > 0 && adapts_head()); }
  // In each block that has any; 0 if none has.
  int64_t experts() const;
  // Whether a layer keeps a state when decoding that cannot be taken back to an earlier token.
  bool is_recurrent() const { return !all<GatedDeltaSpec>().empty(); }
  // False if positions come from a table, or from a rope that changes past `max_positions`.
  bool can_extrapolate() const;
  // Rope::short_context, on which all layers agree.
  int64_t short_context() const;

  bool operator==(const Architecture&) const = default;

 private:
  template <class Spec>
  static std::vector<Spec*> all_in(auto& blocks) {
    std::vector<Spec*> specs;
    for (auto& block : blocks) {
      for (auto& sublayer : block.sublayers) {
        if (Spec* spec = std::get_if<std::remove_const_t<Spec>>(&sublayer.body)) specs.push_back(spec);
      }
    }
    return specs;
  }
};

// Turns off all that is dropped in training.
void remove_dropout(Architecture& architecture);
// Whether the two give the same logits from the same weights. What matters only in training is left out.
bool infers_alike(Architecture a, Architecture b);

}  // namespace trireme
