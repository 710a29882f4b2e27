#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/describe.h"
#include "job/schema.h"

namespace trireme {
namespace {

std::string words_of(const Grammar::Command& command) {
  std::string words;
  for (const Grammar::Option& option : command.options) words += (words.empty() ? "" : " ") + option.name;
  return words;
}

std::string keys() {
  std::string words;
  for (const Key& key : job_keys()) words += key.name + "= ";
  return words;
}

// Both shells fall back to files when nothing is offered.
std::string cases(const Grammar& grammar) {
  std::string text = "  case $command in\n";
  for (const Grammar::Command& command : grammar.commands) {
    text += fmt::format("    {}) flags='{}'{} ;;\n", command.name, words_of(command),
                        command.takes_job ? " keys=$job_keys" : "");
  }
  text += "  esac\n  case $key in\n";
  for (const Key& key : job_keys()) {
    if (!key.type.words.empty())
      text += fmt::format("    {}) values='{}' ;;\n", key.name, fmt::join(key.type.words, " "));
  }
  return text + "  esac\n";
}

// Bash splits a word at its "=".
constexpr const char* kBash = R"(_trireme() {{
  local command=${{COMP_WORDS[1]}} word=${{COMP_WORDS[COMP_CWORD]}} key='' flags='' keys='' values='' offered=''
  local job_keys='{}'
  if [[ $word == = ]]; then
    key=${{COMP_WORDS[COMP_CWORD - 1]}} word=''
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == = ]]; then
    key=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
{}  if ((COMP_CWORD == 1)); then
    offered='{} --help --version'
  elif [[ -n $key ]]; then
    offered=$values
  elif [[ $word == -* ]]; then
    offered=$flags
  elif ((COMP_CWORD > 2)); then
    offered=$keys
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$word")
  if [[ ${{COMPREPLY[0]:-}} == *= ]]; then compopt -o nospace 2>/dev/null || true; fi
}}
complete -o default -F _trireme trireme
)";

constexpr const char* kZsh = R"(#compdef trireme
_trireme() {{
  local command=$words[2] key=${{(M)PREFIX##*=}} keys values flags
  local job_keys='{}'
  key=${{key%=}}
{}  if ((CURRENT == 2)); then
    compadd -- {} --help --version
  elif compset -P '*='; then
    compadd -- ${{=values}} || _files
  elif [[ $PREFIX == -* ]]; then
    compadd -- ${{=flags}}
  else
    {{ ((CURRENT > 3)) && compadd -S '' -- ${{=keys}} }} || _files
  fi
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _trireme "$@"; else compdef _trireme trireme; fi
)";

std::string quoted_for_fish(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return quoted + "'";
}

std::string for_fish(const Grammar& grammar) {
  std::string text;
  std::vector<std::string> with_jobs;
  for (const Grammar::Command& command : grammar.commands) {
    text += fmt::format("complete -c trireme -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                        quoted_for_fish(command.summary));
    for (const Grammar::Option& option : command.options) {
      text += fmt::format("complete -c trireme -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n", command.name,
                          option.name.substr(2), option.takes_value ? " -r" : "", quoted_for_fish(option.summary));
    }
    if (command.takes_job) with_jobs.push_back(command.name);
  }
  return text + fmt::format("complete -c trireme -n '__fish_seen_subcommand_from {}' -a '{}'\n",
                            fmt::join(with_jobs, " "), keys());
}

}  // namespace

std::string completions_for(const Grammar& grammar, std::string_view shell) {
  if (shell == "fish") return for_fish(grammar);
  return fmt::format(fmt::runtime(shell == "bash" ? kBash : kZsh), keys(), cases(grammar),
                     fmt::join(grammar.names(), " "));
}

}  // namespace trireme
