#pragma once

// A parsed template.

#include <deque>
#include <string_view>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace trireme::jinja {

// A variable's name, as an index into Program::names. The first few are known in advance.
using Name = size_t;
enum KnownName : Name { kLoopName, kCallerName, kVarargsName, kKwargsName };

struct Expression;

struct Argument {
  enum class Form : uint8_t { kPositional, kNamed, kList, kDict };  // x, name=x, *x, **x

  Form form;
  Value name;
  const Expression* value;
};

struct Expression {
  // The comments say what `operands` holds.
  enum class Type : uint8_t {
    kConstant,
    kVariable,
    kList,       // the items
    kTuple,      // the items
    kDict,       // keys and values in turn
    kAttribute,  // the object; `value` is the attribute's name
    kItem,       // the object and the key
    kSlice,      // the object, start, stop and step
    kCall,       // the function
    kFilter,     // the input of a filter or test; `value` is its name
    kBlockText,  // stands for the text of the block that is being filtered
    kNot,        // the operand
    kAnd,        // both operands
    kOr,         // both operands
    kOperators,  // a chain such as a + b - c, worked from the left
    kCompare,    // a chain such as a < b <= c
    kChoice,     // the condition, the value if it holds, and the other
  };

  Type type;
  int line;
  std::vector<const Expression*> operands;
  std::vector<Operator> operators;
  std::vector<Argument> arguments;
  Value value;
  Name name = 0;
  Routine routine = nullptr;
};

struct Statement;
using Body = std::vector<const Statement*>;

struct Parameter {
  Name name;
  const Expression* fallback;  // or null
};

struct Statement {
  enum class Type : uint8_t {
    kOutput,       // value
    kIf,           // branches
    kFor,          // target, value, condition, body, otherwise
    kSet,          // target, value
    kSetBlock,     // target, body, and in value its filters
    kFilterBlock,  // body, and in value its filters
    kWith,         // target and value, both tuples; body
    kMacro,        // target, parameters, body
    kCallBlock,    // parameters and body of the caller, and in value the call
    kGeneration,   // body
    kBreak,
    kContinue,
  };
  struct Branch {
    const Expression* condition;  // null for `else`
    Body body;
  };

  Type type;
  int line;
  const Expression* target = nullptr;
  const Expression* value = nullptr;
  const Expression* condition = nullptr;
  Body body;
  Body otherwise;
  std::vector<Branch> branches;
  std::vector<Parameter> parameters;
  bool is_recursive = false;
  // A macro takes further arguments only if its body names them.
  bool uses_varargs = false;
  bool uses_kwargs = false;
};

struct Program {
  Sandbox constants;
  std::vector<Value> names;
  // Nodes point at one another, and are owned here, so that no destructor recurses.
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  Body body;
  bool has_generation_blocks = false;
};

// Keeps `line` up to date, for when it throws Fault.
void parse(std::string_view source, Program& program, int& line);

}  // namespace trireme::jinja
