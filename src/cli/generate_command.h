#pragma once

#include "cli/arguments.h"
#include "cli/console.h"
#include "job/job.h"
#include "supervise/ranks.h"

namespace trireme {

// The model, the device and the rows that `generate` and `embed` are given, as a job.
Job inference_job(const Arguments& arguments);
// The job that stands for the command's flags.
Job generation_job(const Arguments& arguments);

// For one prompt, or a conversation.
void run_generate(const Arguments& arguments, Console& console);
// For --input. All ranks call it, and rank 0 prints.
void generate_rows(const Arguments& arguments, const Job& job, const Ranks& ranks, Console& console);

}  // namespace trireme
