#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/printing.h"

namespace trireme::jinja {

Value Interpreter::run() {
  TextBuilder out(box_);
  execute(program_.body, new_scope(nullptr), out);
  return out.text();
}

void Interpreter::bind(Scope& scope, Name name, const Value& value) {
  box_.spend(scope.bindings.size / 8);
  for (Binding& binding : scope.bindings.span()) {
    if (binding.name != name) continue;
    binding.value = value;
    return;
  }
  box_.push(scope.bindings, {name, value});
}

Value Interpreter::look_up(Scope& scope, Name name) {
  for (const Scope* around = &scope; around != nullptr; around = around->outer) {
    box_.spend(around->bindings.size / 8);
    for (const Binding& binding : around->bindings.span()) {
      if (binding.name == name) return binding.value;
    }
  }
  const Value& word = program_.names[name];
  if (const Value* const variable = find_entry(box_, context_.variables, word)) return *variable;
  return find_global(box_, word.text(), context_.today).value_or(Value::undefined(word));
}

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  const Sandbox::Level level(box_);
  if (target.type == Expression::Type::kVariable) return bind(scope, target.name, value);
  if (target.type == Expression::Type::kAttribute) {
    const Value object = look_up(scope, target.operands[0]->name);
    if (object.kind() != Kind::kNamespace) object.fail_as_not("a namespace to set an attribute of");
    return set_entry(box_, object.object<Entries>(), target.value, value);
  }
  const std::span<const Value> parts = iterate(box_, value).items();
  if (parts.size() != target.operands.size()) {
    fail(fmt::format("cannot unpack {} into {}", count_of(std::ssize(parts), "value"), target.operands.size()));
  }
  for (size_t i = 0; i < parts.size(); ++i) assign(*target.operands[i], parts[i], scope);
}

Interpreter::Flow Interpreter::execute(const Body& body, Scope& scope, TextBuilder& out) {
  for (const Statement* const statement : body) {
    if (const Flow flow = execute(*statement, scope, out); flow != Flow::kOn) return flow;
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, TextBuilder& out) {
  using Type = Statement::Type;
  line_ = statement.line;
  const Sandbox::Level level(box_);
  const auto as_macro = [&] { return Value(Kind::kMacro, box_.make(Macro{&statement, &scope})); };
  switch (statement.type) {
    case Type::kOutput: out.append(to_text(box_, evaluate(*statement.value, scope))); break;
    case Type::kIf:
      for (const Statement::Branch& branch : statement.branches) {
        if (branch.condition == nullptr || evaluate(*branch.condition, scope).truth()) {
          return execute(branch.body, scope, out);
        }
      }
      break;
    case Type::kFor: return execute_loop(statement, evaluate(*statement.value, scope), 0, scope, out);
    case Type::kSet: assign(*statement.target, evaluate(*statement.value, scope), scope); break;
    case Type::kMacro: assign(*statement.target, as_macro(), scope); break;
    case Type::kCallBlock: out.append(to_text(box_, evaluate_call(*statement.value, scope, as_macro()))); break;
    case Type::kWith: {
      Scope& inner = new_scope(&scope);
      assign(*statement.target, evaluate(*statement.value, scope), inner);
      return execute(statement.body, inner, out);
    }
    case Type::kSetBlock:
    case Type::kFilterBlock:
    case Type::kGeneration: return execute_block(statement, scope, out);
    case Type::kBreak: return Flow::kBreak;
    case Type::kContinue: return Flow::kContinue;
  }
  return Flow::kOn;
}

// A block whose text is gathered before it goes anywhere.
Interpreter::Flow Interpreter::execute_block(const Statement& statement, Scope& scope, TextBuilder& out) {
  Scope& inner = new_scope(&scope);
  if (statement.type == Statement::Type::kGeneration && context_.generated == kNoOrigin) {
    return execute(statement.body, inner, out);
  }
  TextBuilder gathered(box_);
  if (const Flow flow = execute(statement.body, inner, gathered); flow != Flow::kOn) return flow;
  block_text_ = gathered.text();
  if (statement.type == Statement::Type::kGeneration) {
    out.append(block_text_.text(), context_.generated);
  } else if (statement.type == Statement::Type::kSetBlock) {
    assign(*statement.target, evaluate(*statement.value, inner), scope);
  } else {
    out.append(to_text(box_, evaluate(*statement.value, inner)));
  }
  return Flow::kOn;
}

Value Interpreter::call_macro(const Macro& macro, const Arguments& arguments) {
  const Statement& definition = *macro.definition;
  const std::vector<Parameter>& parameters = definition.parameters;
  const std::string_view name =
      program_.names[definition.target != nullptr ? definition.target->name : kCallerName].text();
  Scope& scope = new_scope(macro.scope);

  const size_t by_position = std::min(arguments.positional.size, parameters.size());
  const std::span<const Value> surplus = arguments.positional.span().subspan(by_position);
  if (definition.uses_varargs) {
    bind(scope, kVarargsName, make_list(box_, surplus, Flavour::kTuple));
  } else if (!surplus.empty()) {
    fail(fmt::format("the macro '{}' takes at most {}", name, count_of(std::ssize(parameters), "argument")));
  }

  Entries others;
  for (const Entry& argument : arguments.named.span()) {
    box_.spend(parameters.size());
    const auto is_named = [&](const Parameter& one) { return program_.names[one.name].text() == argument.key.text(); };
    if (std::ranges::any_of(std::span(parameters).subspan(by_position), is_named)) continue;
    if (argument.key.text() == "caller") {
      bind(scope, kCallerName, argument.value);
    } else if (definition.uses_kwargs) {
      box_.push(others, argument);
    } else {
      fail(fmt::format("the macro '{}' cannot take the argument '{}'", name, shorten(argument.key.text())));
    }
  }
  if (definition.uses_kwargs) bind(scope, kKwargsName, make_dict(box_, others));

  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value& word = program_.names[parameters[i].name];
    const Value* const given =
        i < by_position ? &arguments.positional.data[i] : find_entry(box_, arguments.named.span(), word);
    bind(scope, parameters[i].name, given != nullptr ? *given : Value::undefined(word));
    if (given == nullptr && parameters[i].fallback != nullptr) {
      bind(scope, parameters[i].name, evaluate(*parameters[i].fallback, scope));
    }
  }
  TextBuilder out(box_);
  execute(definition.body, scope, out);
  return out.text();
}

// NOLINTEND(misc-no-recursion)

}  // namespace trireme::jinja
