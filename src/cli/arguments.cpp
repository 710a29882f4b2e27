#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/wording.h"
#include "cli/console.h"
#include "cli/describe.h"
#include "cli/examples.h"
#include "cli/version.h"
#include "job/glossary.h"
#include "store/remote_files.h"

namespace trireme {
namespace {

constexpr int kMostRanks = 1 << 16;

CLI::App& add_command(CLI::App& app, Arguments& arguments, Command command, const char* name, const char* summary) {
  CLI::App& sub = *app.add_subcommand(name, summary);
  sub.callback([&arguments, command] { arguments.command = command; });
  sub.footer(examples_for(name));
  sub.add_flag("--json", arguments.json, "Print the result as JSON on stdout");
  return sub;
}

// Such a name would otherwise make a local folder called "s3:".
std::string refuse_url(const std::string& destination) {
  return is_url(destination) ? "it is a URL, and only a local path can be written to; upload the result afterwards"
                             : "";
}

CLI::App& add_job_command(CLI::App& app, Arguments& arguments, Command command, const char* name, const char* summary) {
  CLI::App& sub = add_command(app, arguments, command, name, summary);
  sub.add_option("job", arguments.job, "The job file, in YAML or JSON: Trireme's own, or another tool's");
  sub.add_option("overrides", arguments.overrides, "Changes to the job, as key=value");
  sub.footer("Flags of the Transformers Trainer may follow --, with a DeepSpeed JSON as the job or without one.\n\n" +
             examples_for(name));
  return sub;
}

void add_ranks(CLI::App& sub, Arguments& arguments, const char* summary) {
  sub.add_option("--ranks", arguments.ranks, summary)->check(CLI::Range(1, kMostRanks).description(""));
}

void add_job_commands(CLI::App& app, Arguments& a) {
  CLI::App& train = add_job_command(app, a, Command::kTrain, "train", "Train a model, or resume its training");
  add_ranks(train, a, "Start this many ranks on this host; under mpirun or srun, leave it out");
  train
      .add_flag("--overwrite", a.overwrite,
                "Start afresh; on a restart or with no terminal, an unfinished run of this job resumes, unless =always")
      ->check(CLI::IsMember({"true", "false", "always"}).description(""));
  train.add_option("--restarts", a.restarts, "Resume up to this many times after a fault that may pass")
      ->check(CLI::Range(0, 1 << 20).description(""));

  train.add_flag("--profile", a.profile, "Time each op, and write a table and a trace to OUTPUT/profile");

  CLI::App& plan =
      add_job_command(app, a, Command::kPlan, "plan", "Show a job's memory and traffic, and whether it fits");
  add_ranks(plan, a, "The cluster's ranks (default: tensor x pipeline)");
  plan.add_option("--ranks-per-node", a.plan.ranks_per_node, "Default: 8 GPUs, or all CPU ranks on one host")
      ->check(CLI::Range(1, kMostRanks).description(""));
  plan.add_option("--device", a.plan.device,
                  "cpu, rtx-4090, a100-40gb, a100-80gb, l40s, h100, h200 or b200; for memory only, mi300x, gaudi2 or "
                  "trainium (default: this machine)");
  plan.add_option("--device-memory", a.plan.device_memory, "Per device, as 80GiB (default: the profile's)");
  plan.add_option("--host-memory", a.plan.host_memory,
                  "Per node, as 1TiB (default: this machine's for CPUs, else 1TiB)");
  plan.add_flag("--search", a.plan.search, "Rank the layouts that fit the cluster");

  CLI::App& eval =
      add_job_command(app, a, Command::kEval, "eval", "Measure the loss, the accuracy and any score on data.eval");
  add_ranks(eval, a, "Start this many ranks on this host");

  CLI::App& data = add_job_command(app, a, Command::kData, "data", "Show samples as the model sees them");
  data.add_option("--limit", a.data.limit, "Samples to show (default: 3, or all with --json)")
      ->check(CLI::Range(1, 1 << 30).description(""));
  data.add_flag("--eval", a.data.eval, "Show data.eval in place of data.train");

  add_job_command(app, a, Command::kPrepare, "prepare", "Download and tokenise ahead, for hosts with no network");

  CLI::App& import = add_job_command(app, a, Command::kImport, "import", "Print another tool's job as a Trireme job");
  import.get_option("job")->description("Another tool's job file, in YAML or JSON");
  add_ranks(import, a, "The ranks that it was launched on (default: leave sizes per rank)");
}

void add_model_options(CLI::App& sub, Arguments& a) {
  sub.add_option("model", a.generate.model, "A folder, a Hub name, a run's folder or a checkpoint")->required();
  sub.add_option("overrides", a.overrides, "How to read --input, as data.columns.text=NAME");
  sub.add_option("--device", a.generate.device, "auto, cpu or cuda");
  sub.add_option("--precision", a.generate.precision, "auto, bf16 or fp32");
  sub.add_option("--quantize", a.generate.quantize, "nf4 or dequantize (default: as the model is stored)");
  sub.add_flag("--no-verify-base", a.generate.any_base, "Run an adapter on other weights than it was trained on");
  sub.add_option("--tokenizer", a.generate.tokenizer, "A folder or a Hub name (default: the model's own)");
}

void add_other_commands(CLI::App& app, Arguments& a) {
  CLI::App& generate = add_command(app, a, Command::kGenerate, "generate", "Sample text from a model");
  generate.add_option("--prompt", a.generate.prompt, "The text to continue, or the user's message");
  CLI::Option* input =
      generate.add_option("--input", a.generate.input, "Reply to each row of a file, in any format that a job takes")
          ->allow_extra_args(false);
  generate.add_option("--samples", a.generate.samples, "Replies to each row")
      ->check(CLI::Range(1, 1 << 16).description(""))
      ->needs(input);
  generate.add_option("--score", a.generate.score, "final_number, exact, '{regex: ...}' or '{command: [...]}'")
      ->needs(input);
  add_ranks(generate, a, "Share the rows of --input among this many ranks on this host");
  generate.add_option("--tools", a.generate.tools, "A JSON file with a list of the tools that the model may call");
  generate.add_flag("--chat", a.generate.chat, "Talk with the model, a line of stdin per turn");
  generate.add_flag("--raw", a.generate.raw, "Continue the prompt as it is, without the chat template");
  generate.add_option("--system", a.generate.system, "The system message");
  generate.add_option("--chat-template", a.generate.chat_template, "A Jinja file (default: the model's own)");
  generate.add_option("--max-tokens", a.generate.max_tokens, "Stop after this many, if no EOS comes")
      ->capture_default_str()
      ->check(CLI::Range(1, 1 << 24).description(""));
  generate.add_option("--temperature", a.generate.temperature, "0 always takes the likeliest token")
      ->capture_default_str();
  generate.add_option("--top-p", a.generate.top_p, "Draw from the likeliest tokens that reach this probability")
      ->capture_default_str();
  generate.add_option("--seed", a.generate.seed, "The same seed gives the same text")->capture_default_str();
  add_model_options(generate, a);

  CLI::App& embed = add_command(app, a, Command::kEmbed, "embed", "Write a vector for each row of a file");
  add_model_options(embed, a);
  embed.add_option("--input", a.generate.input, "Texts or token ids, in any format that a job takes")
      ->required()
      ->allow_extra_args(false);
  embed.add_option("--output", a.embed.output, "A .parquet, .h5 or .jsonl file")->required()->check(refuse_url);
  embed.add_option("--pooling", a.embed.pooling, "first, mean or last (default: as the model's files say)")
      ->check(CLI::IsMember({"first", "mean", "last"}).description(""));
  embed.add_option("--id", a.embed.id_column,
                   "The column to keep (default: id or sequence_id, or else the row's number)");
  add_ranks(embed, a, "Share the rows among this many ranks on this host");

  CLI::App& exporting =
      add_command(app, a, Command::kExport, "export", "Write a Hugging Face model, or a GGUF file for llama.cpp");
  exporting
      .add_option("source", a.exporting.checkpoint,
                  "A run's folder or a checkpoint; or a model, or an adapter to merge")
      ->required();
  exporting.add_option("destination", a.exporting.folder, "A new folder, or a file that ends in .gguf")
      ->required()
      ->check(refuse_url);
  exporting.add_option("overrides", a.overrides,
                       "Changes to the job that wrote it, as export.dtype=bf16; GGUF also has q8_0");

  CLI::App& report = add_command(app, a, Command::kReport, "report", "Compare runs, and write one HTML page of them");
  report.add_option("runs", a.report.runs, "Their output folders")->required();
  report
      .add_option("-o,--output", a.report.output,
                  "Default: report.html in the run's folder, or for several in this one")
      ->check(refuse_url);

  CLI::App& explain = add_command(app, a, Command::kExplain, "explain", "Name the first cause of a failed run");
  explain.add_option("paths", a.explain.paths, "A run's folder, or any trainer's logs; - for stdin")->required();

  CLI::App& doctor =
      add_command(app, a, Command::kDoctor, "doctor", "Check this machine, or every rank under a launcher");
  doctor.add_option("folder", a.doctor.folder, "Check this folder's disk (default: the current one)")
      ->check([](const std::string& folder) -> std::string {
        return is_url(folder) ? "it is a URL; name a local folder" : "";
      });
  doctor.add_flag("--self-test", a.doctor.self_test, "Also hold each op and ten updates against the reference");
  add_ranks(doctor, a, "Start this many ranks on this host");
}

bool takes_job(std::string_view command) {
  constexpr std::array<std::string_view, 6> kCommands = {"train", "plan", "eval", "data", "prepare", "import"};
  return std::ranges::count(kCommands, command) > 0;
}

// Sets another tool's flags apart, and returns how many words are ours, the program's name included.
int take_flags(Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  const auto command = std::ranges::find_if(words, [](const std::string& word) { return !word.starts_with('-'); });
  const auto divide = std::ranges::find(words, "--");
  const bool has_flags =
      command < divide && takes_job(*command) && words.end() - divide > 1 && divide[1].starts_with("--");
  if (has_flags) arguments.flags.assign(divide + 1, words.end());
  return static_cast<int>((has_flags ? divide : words.end()) - words.begin()) + 1;
}

void check_job_is_named(Arguments& arguments, const std::string& command) {
  if (arguments.job.empty() && arguments.flags.empty())
    throw InputError("", "job is required", "see `trireme " + command + " --help`");
  std::error_code ignored;
  const bool is_override = arguments.job.find('=') != std::string::npos ||
                           (arguments.job.starts_with('~') && arguments.job.find('/') == std::string::npos);
  if (arguments.flags.empty() || !is_override || fs::exists(arguments.job, ignored)) return;
  arguments.overrides.insert(arguments.overrides.begin(), std::exchange(arguments.job, ""));
}

std::string remedy_for_flags(const CLI::App& command) {
  for (const std::string& word : takes_job(command.get_name()) ? command.remaining() : std::vector<std::string>()) {
    const auto remedy =
        word.starts_with("--") ? remedy_for_foreign_key(word.substr(2, word.find('=') - 2)) : std::nullopt;
    if (remedy) return "give a job's keys as key=value; " + *remedy;
  }
  return "see `trireme " + command.get_name() + " --help`";
}

Grammar grammar_of(CLI::App& app) {
  Grammar grammar{app.get_description()};
  for (const CLI::App* sub : app.get_subcommands({})) {
    Grammar::Command command{sub->get_name(), sub->get_description(), takes_job(sub->get_name())};
    for (const CLI::Option* option : sub->get_options()) {
      if (option->get_positional()) {
        command.operands.push_back(
            {option->get_name(), option->get_description(), option->get_expected_max() > 1, option->get_required()});
      } else {
        command.options.push_back(
            {"--" + option->get_lnames().front(), option->get_description(), option->get_expected_min() > 0});
      }
    }
    grammar.commands.push_back(std::move(command));
  }
  return grammar;
}

void check_sampling(const Arguments& arguments) {
  const auto& sampling = arguments.generate;
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    throw InputError("--temperature", fmt::format("{} is not valid", sampling.temperature), "give a number from 0 up");
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    throw InputError("--top-p", fmt::format("{} is not valid", sampling.top_p), "give a number above 0 and at most 1");
  }
}

}  // namespace

Arguments parse_arguments(int count, const char* const* words) {
  Arguments arguments{.words = {words + 1, words + count}};
  CLI::App app("Trireme trains and fine-tunes language models.", "trireme");
  app.set_version_flag("--version", version_text);
  app.add_flag("--json", arguments.json)->group("");
  app.require_subcommand(1);
  app.footer(examples_for(""));
  add_job_commands(app, arguments);
  add_other_commands(app, arguments);
  std::string format;
  app.add_subcommand("describe", "Print a shell's completions, the manual page, or the JSON Schema of job files")
      ->footer(examples_for("describe"))
      ->add_option("format", format, "bash, zsh, fish, man or schema")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish", "man", "schema"}).description(""));
  try {
    app.parse(take_flags(arguments), words);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return {};
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      throw InputError("", error.what(), remedy_for_flags(*app.get_subcommands().front()));
    }
    throw InputError("", count > 1 ? "'" + shorten(words[1]) + "' is not a command" : "no command was given",
                     "use " + list_of(grammar_of(app).names(), "or", SIZE_MAX) + "; see `trireme --help`");
  }
  if (!format.empty()) {
    print(describe_program(grammar_of(app), format));
    return {};
  }
  const std::string command = app.get_subcommands().front()->get_name();
  if (takes_job(command)) check_job_is_named(arguments, command);
  check_sampling(arguments);
  return arguments;
}

}  // namespace trireme
