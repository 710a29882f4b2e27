#include "cli/generate_command.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <optional>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/wording.h"
#include "generate/generator.h"
#include "job/job_file.h"

namespace trireme {
namespace {

// An empty prompt is a prompt too: the model then starts from its BOS.
bool has_prompt(const Arguments& arguments) {
  return std::ranges::any_of(arguments.words, [](const std::string& word) { return word.starts_with("--prompt"); });
}

GenerationRequest request_of(const Arguments& arguments) {
  using Form = GenerationRequest::Form;
  const auto& options = arguments.generate;
  const bool needs_template = !options.system.empty() || !options.chat_template.empty();
  if (options.raw && needs_template) {
    throw InputError("--raw", "it leaves out the chat template, which --system and --chat-template are for",
                     "give one or the other");
  }
  GenerationRequest request{
      .form = options.raw ? Form::kRaw : (options.chat || needs_template ? Form::kChat : Form::kAuto),
      .system = options.system,
      .max_tokens = options.max_tokens,
      .sampling = options.sampling};
  const auto set = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) apply_override(request.job, key + "=" + json_string(value));
  };
  apply_override(request.job, "model.source=" + json_string(options.model));
  set("model.tokenizer", options.tokenizer);
  set("data.chat_template", options.chat_template);
  set("train.device", options.device);
  set("train.precision", options.precision);
  request.job.model.verify_base = !options.any_base;
  return request;
}

Generation answer(Generator& generator, const std::string& prompt, std::string_view place, bool as_json,
                  Console& console) {
  const bool to_terminal = ::isatty(STDOUT_FILENO) == 1;
  Generation generation = generator.respond(prompt, place, [&](std::string_view piece) {
    console.clear_progress();
    if (!as_json) print(to_terminal ? printable(piece) : piece);
  });
  const char* finish = generation.ended_by_eos ? "eos" : "length";
  print(as_json ? json_line({{"text", generation.text}, {"ids", generation.ids}, {"finish", finish}}) : "\n");
  return generation;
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
      const Generation reply = answer(generator, *message, place, arguments.json, console);
      if (has_person && std::ssize(reply.ids) == arguments.generate.max_tokens) log::info("cut short by --max-tokens");
    } catch (const InputError& error) {
      if (!has_person) throw;
      log::warning("{}; {}", error.what(), error.remedy());
    }
  }
}

}  // namespace

void run_generate(const Arguments& arguments, Console& console) {
  const auto& options = arguments.generate;
  Generator generator(request_of(arguments), console.observer().download);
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
