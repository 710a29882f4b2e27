// Real processes on simulated GPUs, over the stand-in NCCL of tests/comm.

#include <csignal>
#include <string_view>

#include "base/machine.h"
#include "cli/program.h"

namespace trireme::test {
namespace {

class GpuRanks : public Program {
 protected:
  void SetUp() override {
    if (std::string_view(SIMULATED_NCCL).empty()) GTEST_SKIP() << "the stand-ins need the headers of CUDA and NCCL";
  }

  // The simulated kernels are slow, so it is as small as can be.
  Words job(const std::string& output = "out") const {
    return golden_job("train", output) + Words{"model.source=" + model_.string(),
                                               "model.init=random",
                                               "data.train=" + rows_.string(),
                                               "data.eval=" + rows_.string(),
                                               "train.batch=4",
                                               "train.duration=2ba",
                                               "train.microbatch_tokens=4",
                                               "train.clip_norm=0.1",
                                               "train.device=cuda",
                                               "optimizer.eps=1e-5",
                                               "schedule.name=constant",
                                               "schedule.warmup=0ba"};
  }
  Words endless() const {
    return job() + Words{"--ranks=2", "train.duration=100000ba", "eval.every=100000ba", "checkpoint.every=null"};
  }

  ScopedVariable module_{"TRIREME_CUDA_MODULE", SIMULATED_MODULE};
  ScopedVariable library_{"TRIREME_NCCL_LIBRARY", SIMULATED_NCCL};
  ScopedVariable no_mpi_{"TRIREME_MPI_MODULE", "/no/such/module.so"};
  ScopedVariable self_test_{"TRIREME_SELF_TEST", "skip"};
  ScopedVariable gpus_{"SIMULATED_GPUS", "3"};
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", "2,0"};
  fs::path model_ = folder_
                        .write("tiny/config.json", R"({"model_type": "llama", "vocab_size": 16, "hidden_size": 16,
      "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.2,
      "tie_word_embeddings": true})")
                        .parent_path();
  fs::path rows_ = folder_.write("rows.jsonl", R"({"input_ids": [1, 5, 9, 4]}
{"input_ids": [3, 8, 6]}
{"input_ids": [2, 7, 15, 11]}
{"input_ids": [10, 12, 13]}
)");
};

TEST_F(GpuRanks, EachLayoutTrainsAsOneCpuDoes) {
  ASSERT_TRUE(run(job("cpu") + Words{"train.device=cpu"}).exited(0));
  const auto expect_same = [&](const std::string& output, const Words& layout) {
    ASSERT_TRUE(run(job(output) + layout + Words{"--ranks=2"}).exited(0, {"2 ranks on 1 host over NCCL 2."})) << output;
    for (const char* key : {"loss", "grad_norm"})
      EXPECT_NEAR(events("step", output).at(1)[key].number(), events("step", "cpu").at(1)[key].number(), 1e-4)
          << output;
    const Words exported = {"eval", "cpu/job.yaml", "model.source=" + output + "/model", "model.init=pretrained",
                            "--json"};
    EXPECT_NEAR(run(exported).json()["loss"].number(), events("eval", "cpu").back()["loss"].number(), 1e-4) << output;
  };
  expect_same("zero", {"parallel.zero=3", "parallel.offload=all"});
  expect_same("tensor", {"parallel.tensor=2"});
  const ScopedVariable blocks("SIMULATED_NCCL_BLOCKS", "1");
  expect_same("pipeline", {"parallel.pipeline=2", "parallel.interleave=2"});
  EXPECT_TRUE(mentions(read_file(folder_ / "pipeline/logs/rank-1.log"), {"rank 1 has GPU 1"}));
}

TEST_F(GpuRanks, ExpertsAreSpreadOverNccl) {
  const Words experts = {"model.source=" + golden("models/qwen3_moe").string(), "model.init=pretrained",
                         "export.dtype=fp32"};
  ASSERT_TRUE(run(job("cpu") + experts + Words{"train.device=cpu"}).exited(0));
  ASSERT_TRUE(run(job() + experts + Words{"--ranks=2", "parallel.expert=2"}).exited(0, {"over NCCL 2."}));
  for (const char* key : {"loss", "grad_norm", "balancing_loss", "expert_load_max"})
    EXPECT_NEAR(events("step").at(1)[key].number(), events("step", "cpu").at(1)[key].number(), 1e-4) << key;
  EXPECT_NEAR(run({"eval", "cpu/job.yaml", "model.source=out/model", "--json"}).json()["loss"].number(),
              events("eval", "cpu").back()["loss"].number(), 1e-4);
}

TEST_F(GpuRanks, ThePlanIsForWhatNcclLeavesFree) {
  const ScopedVariable gpus("SIMULATED_GPUS", "4");
  const ScopedVariable visible("CUDA_VISIBLE_DEVICES", "0,1,2,3");
  const Words layout = {"--ranks=4", "parallel.tensor=2", "train.duration=1ba"};  // three communicators, of 8 GiB
  const ScopedVariable modest("SIMULATED_NCCL_MIB", "1536");
  EXPECT_TRUE(run(job() + layout).exited(0, {"of 4.12 GiB free"}));
  const ScopedVariable greedy("SIMULATED_NCCL_MIB", "2560");
  EXPECT_TRUE(run(job("refused") + layout).exited(3, {"does not fit", "on a device that has 1.12 GiB"}));
}

TEST_F(GpuRanks, WhatIsMissingIsNamed) {
  EXPECT_TRUE(run(job() + Words{"--ranks=3"}).exited(2, {"ranks 0, 1 and 2 on", "see 2 GPUs"}));
  const ScopedVariable old("SIMULATED_NCCL", "21107");
  EXPECT_TRUE(run(job() + Words{"--ranks=2"}).exited(2, {"NCCL is too old", "21107"}));
  const ScopedVariable other("TRIREME_NCCL_LIBRARY", SIMULATED_MODULE);
  EXPECT_TRUE(run(job() + Words{"--ranks=2"}).exited(2, {"has no function ncclGetVersion"}));
  const ScopedVariable absent("TRIREME_NCCL_LIBRARY", "/no/such/libnccl.so");
  EXPECT_TRUE(run(job() + Words{"--ranks=2"}).exited(2, {"/no/such/libnccl.so cannot be loaded"}));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(GpuRanks, AFaultNamesItsRankAndAbortsTheOthers) {
  Process running = start(endless());
  ASSERT_TRUE(reaches(running, 1));
  running.rank(1)->signal(SIGKILL);
  EXPECT_TRUE(running.wait().exited(4, {"rank 1 on " + host_name() + " was killed", "simulated NCCL: rank 0 aborted"}));
  EXPECT_TRUE(running.family().empty());

  // Only polling finds this one: the host has long moved on, and waits for the GPU.
  const ScopedVariable fault("SIMULATED_NCCL_FAULT_AFTER", "20");
  EXPECT_TRUE(run(endless() + Words{"--overwrite"})
                  .exited(4, {"rank 1 on", "a transfer failed: internal error", "rank 0 aborted", "rank 1 aborted"}));
  EXPECT_EQ(status()["rank"].integer(), 1);
}

}  // namespace
}  // namespace trireme::test
