#include "job/keys.h"

namespace trireme {
namespace {

Key lr_key() {
  Key lr = key("optimizer.lr", FIELD(optimizer.lr), codec::number(0, 1e38));
  lr.read = [read = lr.read](Job& job, const Value& value) {
    read(job, value);
    job.optimizer.has_own_lr = true;
  };
  return lr;
}

// The defaults of these two follow the optimizer's name, which may come later in the job.
Key betas_key() {
  const auto type = codec::betas();
  return {"optimizer.betas", [=](Job& job, const Value& value) { job.optimizer.betas = type.require(value); },
          [=](const Job& job) { return type.write(job.optimizer.betas_in_use()); }, type.expected, type.type};
}

Key decay_key() {
  const auto type = codec::choice<bool>({{"matrices", false}, {"all", true}});
  return {"optimizer.decay", [=](Job& job, const Value& value) { job.optimizer.decays_all = type.require(value); },
          [=](const Job& job) { return type.write(job.optimizer.decays_everything()); }, type.expected, type.type};
}

}  // namespace

std::vector<Key> optimizer_keys() {
  using namespace codec;
  return {
      key("optimizer.name", FIELD(optimizer.name),
          choice<OptimizerName>({{"adamw", OptimizerName::kAdamW},
                                 {"lion", OptimizerName::kLion},
                                 {"decoupled_adamw", OptimizerName::kDecoupledAdamW},
                                 {"decoupled_lionw", OptimizerName::kDecoupledLion}})),
      lr_key(),
      betas_key(),
      key("optimizer.eps", FIELD(optimizer.epsilon), number(1e-30, 1e6)),
      key("optimizer.weight_decay", FIELD(optimizer.weight_decay), number(0, 1e6)),
      decay_key(),
      key("optimizer.no_decay", FIELD(optimizer.no_decay),
          or_null(texts_type("a list of patterns, as [embed_tokens, \"!*.bias\"]"))),
      key("optimizer.state_dtype", FIELD(optimizer.state_dtype), state_dtype()),
  };
}

}  // namespace trireme
