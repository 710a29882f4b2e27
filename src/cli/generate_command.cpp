#include "cli/generate_command.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <optional>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "generate/generator.h"
#include "job/job_file.h"
#include "train/inference_source.h"
#include "train/rank_device.h"

namespace trireme {
namespace {

// An empty prompt is a prompt too: the model then starts from its BOS.
bool has_prompt(const Arguments& arguments) {
  return std::ranges::any_of(arguments.words, [](const std::string& word) { return word.starts_with("--prompt"); });
}

std::string tools_in(const std::string& file) {
  if (file.empty()) return "";
  const Json tools = Json::read(expand_home(file), "give a JSON list of the tools' schemas");
  if (!tools.is_array()) tools.fail("it is not a list");
  // As it is written, since a template shows the model the keys in their order.
  return std::string(without_byte_order_mark(read_file(expand_home(file)), file));
}

GenerationRequest request_of(const Arguments& arguments, const Job& job) {
  using Form = GenerationRequest::Form;
  const auto& options = arguments.generate;
  const bool needs_template = !options.system.empty() || !options.chat_template.empty() || !options.tools.empty();
  if (options.raw && needs_template) {
    throw InputError("--raw", "it leaves out the chat template, which --system, --tools and --chat-template are for",
                     "give one or the other");
  }
  const std::string tools = tools_in(options.tools);
  return {.job = job,
          .form = options.raw ? Form::kRaw : (options.chat || needs_template ? Form::kChat : Form::kAuto),
          .system = options.system,
          .tools = tools,
          .max_tokens = options.max_tokens,
          .samples = options.samples,
          .sampling = {options.temperature, options.top_p},
          .seed = options.seed};
}

Reply answer(Generator& generator, const std::string& prompt, std::string_view place, bool as_json, Console& console) {
  const bool to_terminal = ::isatty(STDOUT_FILENO) == 1;
  Reply reply = generator.respond(prompt, place, [&](std::string_view piece) {
    console.clear_progress();
    if (!as_json) print(to_terminal ? printable(piece) : piece);
  });
  const char* finish = reply.has_ended ? "eos" : "length";
  print(as_json ? json_line({{"text", reply.text}, {"ids", reply.ids}, {"finish", finish}}) : "\n");
  return reply;
}

std::string shown_row(const Generator::Answered& answered, bool as_json) {
  const auto& [prompt, reply, score] = answered;
  if (!as_json) {
    return printable(fmt::format("> {}\n{}\n{}{}\n", prompt.question, reply.text,
                                 reply.has_ended ? "" : "[cut short]\n",
                                 score ? fmt::format("[score {:g}]\n", *score) : ""));
  }
  std::string row = row_with_response(prompt, reply.text, reply.has_ended);
  if (score) row.insert(row.size() - 1, R"(,"score":)" + json_number(*score));
  return row + "\n";
}

// Lines that end in a backslash go on in the next. Nothing at the end of the input.
std::optional<std::string> read_message(bool prompts, int64_t& line_number) {
  std::optional<std::string> message;
  for (std::string line;;) {
    if (prompts) std::cerr << (message ? ". " : "> ");
    if (!std::getline(std::cin, line)) return message;
    ++line_number;
    if (line.ends_with('\r')) line.pop_back();
    message = message.value_or("") + line;
    if (!line.ends_with('\\')) return message;
    message->back() = '\n';
  }
}

void converse(Generator& generator, const Arguments& arguments, Console& console) {
  const bool has_person = ::isatty(STDIN_FILENO) == 1;
  if (has_person) log::info("/reset starts again, /exit or Ctrl-D leaves, and \\ at the end of a line continues it");
  int64_t line = 0;
  for (std::optional<std::string> message; (message = read_message(has_person, line)) && message != "/exit";) {
    if (message == "/reset") generator.forget_conversation();
    if (message == "/reset" || message->empty()) continue;
    try {
      const std::string place = has_person ? "the message" : fmt::format("stdin:{}", line);
      const Reply reply = answer(generator, *message, place, arguments.json, console);
      if (has_person && std::ssize(reply.ids) == arguments.generate.max_tokens) log::info("cut short by --max-tokens");
    } catch (const InputError& error) {
      if (!has_person) throw;
      log::warning("{}; {}", error.what(), error.remedy());
    }
  }
}

}  // namespace

Job inference_job(const Arguments& arguments) {
  const auto& options = arguments.generate;
  Job job;
  const auto set = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) apply_override(job, key + "=" + json_string(value));
  };
  apply_override(job, "model.source=" + json_string(options.model));
  set("model.tokenizer", options.tokenizer);
  set("data.chat_template", options.chat_template);
  set("train.device", options.device);
  set("train.precision", options.precision);
  set("model.quantize", options.quantize);
  job.model.verify_base = !options.any_base;
  job.train.deterministic = true;  // the same seed must give the same text
  for (const std::string& assignment : arguments.overrides) {
    if (!assignment.starts_with("data."))
      throw InputError("command line", fmt::format("'{}' is no key of data", shorten(assignment)),
                       "give the model's settings as flags, which --help lists");
    apply_override(job, assignment);
  }
  if (!job.data.train.empty() || !job.data.eval.empty() || job.data.held_out > 0)
    throw InputError("command line", "data.train, data.eval and data.held_out have no meaning here",
                     "name the rows with --input");
  if (!options.input.empty()) set_key(job, "data.eval", json_text(options.input), "--input");
  return job;
}

Job generation_job(const Arguments& arguments) {
  const auto& options = arguments.generate;
  if (!options.input.empty() && has_prompt(arguments))
    throw InputError("--prompt", "--input gives the prompts too", "keep one of the two");
  Job job = inference_job(arguments);
  if (!options.score.empty()) set_key(job, "eval.score", options.score, "--score");
  return job;
}

void generate_rows(const Arguments& arguments, const Job& job, const Ranks& ranks, Console& console) {
  std::optional<GenerationRequest> request;
  std::optional<InferenceSource> source;
  ranks.together([&] { source.emplace(request.emplace(request_of(arguments, job)).job, console.observer().download); });
  const RankDevice on(request->job, ranks);
  std::optional<Generator> generator;
  ranks.together([&] { generator.emplace(*request, source->inputs(), on.device(), source->weights()); });

  int64_t replies = 0;
  int64_t tokens = 0;
  int64_t cut_short = 0;
  double scores = 0;
  const auto show = [&](const Generator::Answered& answered) {
    console.clear_progress();
    print(shown_row(answered, arguments.json));
    ++replies;
    tokens += std::ssize(answered.reply.ids) + (answered.reply.end_id ? 1 : 0);
    cut_short += answered.reply.has_ended ? 0 : 1;
    scores += answered.score.value_or(0);
  };
  const double seconds =
      generator->answer_rows(ranks, show, [&](double share) { console.show_share("generating", share); });
  log::info("{} {} of {} in {:.2f} s{}{}; peak memory {}", format_count(replies), replies == 1 ? "reply" : "replies",
            count_of(tokens, "token"), seconds,
            cut_short > 0 ? fmt::format("; {} cut short by --max-tokens", format_count(cut_short)) : "",
            job.eval.score ? fmt::format("; mean score {:.4g}", scores / static_cast<double>(replies)) : "",
            format_bytes(peak_resident_bytes()));
}

void run_generate(const Arguments& arguments, Console& console) {
  const auto& options = arguments.generate;
  for (const auto& [flag, is_given] :
       {std::pair{"--ranks", arguments.ranks > 1}, {"key=value", !arguments.overrides.empty()}}) {
    if (is_given)
      throw InputError(flag, "it is for the rows of --input, and there is none",
                       "add --input FILE, or give the text with --prompt");
  }
  GenerationRequest request = request_of(arguments, generation_job(arguments));
  InferenceSource source(request.job, console.observer().download);
  const std::unique_ptr<Device> device = open_device_alone(request.job);
  Generator generator(request, source.inputs(), *device, source.weights());
  console.clear_progress();
  if (has_prompt(arguments)) {
    answer(generator, options.prompt, "--prompt", arguments.json, console);
  } else if (!options.chat && !generator.uses_template()) {
    throw InputError("", "--prompt is required, since this model continues plain text",
                     "give --prompt TEXT, or --chat --raw to have each line of stdin continued");
  }
  if (options.chat || !has_prompt(arguments)) converse(generator, arguments, console);
}

}  // namespace trireme
