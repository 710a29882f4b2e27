#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// The command line, as the parser itself has it.
struct Grammar {
  struct Option {
    std::string name;
    std::string summary;
    bool takes_value = false;
  };
  struct Operand {
    std::string name;
    std::string summary;
    bool repeats = false;
    bool required = false;
  };
  struct Command {
    std::string name;
    std::string summary;
    bool takes_job = false;
    std::vector<Operand> operands;
    std::vector<Option> options;
  };

  std::string summary;
  std::vector<Command> commands;

  std::vector<std::string> names() const;
};

// `format` is bash, zsh, fish, man or schema.
std::string describe_program(const Grammar& grammar, std::string_view format);

std::string completions_for(const Grammar& grammar, std::string_view shell);
std::string manual_page(const Grammar& grammar);

}  // namespace trireme
