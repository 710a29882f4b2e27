#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trireme {

enum class Command {
  kNone,
  kTrain,
  kPlan,
  kEval,
  kGenerate,
  kEmbed,
  kData,
  kPrepare,
  kExport,
  kExplain,
  kDoctor,
  kImport,
  kReport
};

// The command line. Numbers that were not given are 0, and texts empty.
struct Arguments {
  Command command = Command::kNone;  // kNone once help, the version or a description has been printed
  std::vector<std::string> words;    // as typed, after the program's name
  bool json = false;

  std::string job;  // empty if there are only flags
  std::vector<std::string> overrides;
  std::vector<std::string> flags;  // another tool's, after --
  int ranks = 0;
  std::string overwrite = "false";  // "true" or "always"
  int restarts = 0;
  bool profile = false;

  struct {
    int ranks_per_node = 0;
    std::string device;
    std::string device_memory;
    std::string host_memory;
    bool search = false;
  } plan;

  struct {
    int64_t limit = 0;
    bool eval = false;
  } data;

  struct {
    std::string model;
    std::string prompt;
    std::string tokenizer;
    std::string device;
    std::string precision;
    std::string quantize;
    int64_t max_tokens = 128;
    double temperature = 0.8;
    double top_p = 0.95;
    uint64_t seed = 17;
    std::vector<std::string> input;
    int64_t samples = 1;
    std::string score;
    std::string tools;
    bool chat = false;
    bool raw = false;
    bool any_base = false;
    std::string system;
    std::string chat_template;
  } generate;  // `embed` has the model, its device and the input here too

  struct {
    std::string output;
    std::string pooling;
    std::string id_column;
  } embed;

  struct {
    std::string checkpoint;
    std::string folder;
  } exporting;

  struct {
    std::vector<std::string> paths;
  } explain;

  struct {
    std::vector<std::string> runs;
    std::string output;
  } report;

  struct {
    std::string folder;
    bool self_test = false;
  } doctor;
};

// A wrong command line is an InputError.
Arguments parse_arguments(int count, const char* const* words);

}  // namespace trireme
