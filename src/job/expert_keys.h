#pragma once

// What a job asks of a mixture of experts.

#include <string>

#include "job/job.h"
#include "model/parameters.h"

namespace trireme {

// model.balancing_loss and model.expert_adapters. The architecture has the job's adapters already.
void apply_expert_keys(const Job& job, Architecture& architecture);

// Whether a target of model.lora names a projection of experts, a router, or a shared expert's gate.
bool names_experts_or_gates(const Architecture& architecture, const std::string& target);

// PEFT adds experts' adapters to their weights before the matmul, where no input can be dropped.
void check_experts_dropout(const Job& job, const ParameterTable& table);

}  // namespace trireme
