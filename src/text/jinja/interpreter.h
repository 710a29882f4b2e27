#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/template.h"

namespace trireme::jinja {

// One rendering of a program. It throws Fault. statements.cpp, expressions.cpp and loops.cpp each hold a part.
class Interpreter {
 public:
  Interpreter(Sandbox& box, const Program& program, const Context& context)
      : box_(box), program_(program), context_(context) {}

  Value run();
  int line() const { return line_; }

 private:
  struct Binding {
    Name name;
    Value value;
  };
  // The top level, a pass of a loop, a macro's call or another block. An `if` has none of its own.
  struct Scope {
    Scope* outer;
    Array<Binding> bindings;
  };
  struct Macro {
    const Statement* definition;
    Scope* scope;
  };
  // A loop with a condition tests an item only when it must, since its body may change the outcome.
  struct Loop {
    const Statement* statement;
    Scope* outer;
    Scope* testing;
    Value untested;
    Array<Value> passed;
    std::span<const Value> items;  // known so far
    size_t index = 0;
    int64_t depth = 0;
    Value last_changed;
  };
  struct Arguments {
    Array<Value> positional;
    Entries named;
  };
  enum class Flow { kOn, kBreak, kContinue };

  Scope& new_scope(Scope* outer) { return *box_.make(Scope{outer}); }
  void bind(Scope& scope, Name name, const Value& value);
  Value look_up(Scope& scope, Name name);
  void assign(const Expression& target, const Value& value, Scope& scope);

  Flow execute(const Body& body, Scope& scope, TextBuilder& out);
  Flow execute(const Statement& statement, Scope& scope, TextBuilder& out);
  Flow execute_block(const Statement& statement, Scope& scope, TextBuilder& out);
  Value call_macro(const Macro& macro, const Arguments& arguments);

  Value evaluate(const Expression& expression, Scope& scope);
  Value evaluate_collection(const Expression& expression, Scope& scope);
  Value evaluate_chain(const Expression& expression, Scope& scope);
  Value evaluate_access(const Expression& expression, Scope& scope);
  Value evaluate_call(const Expression& expression, Scope& scope, const Value& caller = {});
  Arguments evaluate_arguments(const Expression& expression, Scope& scope);

  Flow execute_loop(const Statement& statement, const Value& iterable, int64_t depth, Scope& scope, TextBuilder& out);
  bool has_item(Loop& loop, size_t index);
  Value loop_attribute(const Value& object, const Value& name);
  Value call_loop(const Loop& loop, const Call& call);

  Sandbox& box_;
  const Program& program_;
  const Context& context_;
  int line_ = 1;
  Value block_text_;
};

}  // namespace trireme::jinja
