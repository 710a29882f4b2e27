#include <fmt/format.h>

#include "base/wording.h"
#include "text/jinja/interpreter.h"

namespace trireme::jinja {

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

Value Interpreter::evaluate(const Expression& expression, Scope& scope) {
  using Type = Expression::Type;
  const Sandbox::Level level(box_);
  const auto operand = [&](size_t index) { return evaluate(*expression.operands[index], scope); };
  switch (expression.type) {
    case Type::kConstant: return expression.value;
    case Type::kVariable: return look_up(scope, expression.name);
    case Type::kBlockText: return block_text_;
    case Type::kList:
    case Type::kTuple:
    case Type::kDict: return evaluate_collection(expression, scope);
    case Type::kAttribute:
    case Type::kItem:
    case Type::kSlice: return evaluate_access(expression, scope);
    case Type::kCall:
    case Type::kFilter: return evaluate_call(expression, scope);
    case Type::kOperators:
    case Type::kCompare: return evaluate_chain(expression, scope);
    case Type::kNot: return Value::boolean(!operand(0).truth());
    case Type::kChoice: return operand(operand(0).truth() ? 1 : 2);
    case Type::kAnd:
    case Type::kOr: break;
  }
  const Value left = operand(0);
  return left.truth() == (expression.type == Type::kOr) ? left : operand(1);
}

Value Interpreter::evaluate_collection(const Expression& expression, Scope& scope) {
  ListBuilder list(box_);
  for (const Expression* const operand : expression.operands) list.push(evaluate(*operand, scope));
  if (expression.type != Expression::Type::kDict) {
    return list.list(expression.type == Expression::Type::kTuple ? Flavour::kTuple : Flavour::kPlain);
  }
  Entries entries;
  for (size_t i = 0; i < list.size(); i += 2) set_entry(box_, entries, list.items()[i], list.items()[i + 1]);
  return make_dict(box_, entries);
}

Value Interpreter::evaluate_chain(const Expression& expression, Scope& scope) {
  const bool compares = expression.type == Expression::Type::kCompare;
  Value left = evaluate(*expression.operands[0], scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    const Value right = evaluate(*expression.operands[i + 1], scope);
    line_ = expression.operands[i + 1]->line;
    const Value result = apply(box_, expression.operators[i], left, right);
    if (compares && !result.truth()) return result;
    left = compares ? right : result;
  }
  return compares ? Value::boolean(true) : left;
}

Value Interpreter::evaluate_access(const Expression& expression, Scope& scope) {
  std::array<Value, 4> operands;
  for (size_t i = 0; i < expression.operands.size(); ++i) operands[i] = evaluate(*expression.operands[i], scope);
  line_ = expression.line;
  const Value& object = operands[0];
  if (expression.type == Expression::Type::kSlice) {
    return get_slice(box_, object, operands[1], operands[2], operands[3]);
  }
  const bool is_item = expression.type == Expression::Type::kItem;
  const Value& key = is_item ? operands[1] : expression.value;
  if (object.kind() == Kind::kLoop && key.is_text()) return loop_attribute(object, key);
  return is_item ? get_item(box_, object, key) : get_attribute(box_, object, key);
}

Interpreter::Arguments Interpreter::evaluate_arguments(const Expression& expression, Scope& scope) {
  Arguments arguments;
  for (const Argument& argument : expression.arguments) {
    const Value value = evaluate(*argument.value, scope);
    switch (argument.form) {
      case Argument::Form::kPositional: box_.push(arguments.positional, value); break;
      case Argument::Form::kNamed: set_entry(box_, arguments.named, argument.name, value); break;
      case Argument::Form::kList: box_.append(arguments.positional, iterate(box_, value).items()); break;
      case Argument::Form::kDict:
        for (const Entry& entry : value.entries()) set_entry(box_, arguments.named, entry.key, entry.value);
    }
  }
  return arguments;
}

Value Interpreter::evaluate_call(const Expression& expression, Scope& scope, const Value& caller) {
  const Value subject = evaluate(*expression.operands[0], scope);
  Arguments arguments = evaluate_arguments(expression, scope);
  if (caller.is_defined()) set_entry(box_, arguments.named, program_.names[kCallerName], caller);
  line_ = expression.line;
  const auto call = [&](std::string_view name, const Value& self) {
    return Call{box_, name, self, arguments.positional.span(), arguments.named.span()};
  };
  if (expression.type == Expression::Type::kFilter) return expression.routine(call(expression.value.text(), subject));
  if (subject.kind() == Kind::kMacro) return call_macro(subject.object<Macro>(), arguments);
  if (subject.kind() == Kind::kLoop) return call_loop(subject.object<Loop>(), call("loop", subject));
  if (const Expression& named = *expression.operands[0]; !subject.is_defined() && named.value.is_text()) {
    fail(fmt::format("there is no method '{}' here, and a template may not change a list or a dict",
                     shorten(named.value.text())));
  }
  if (subject.kind() != Kind::kFunction) subject.fail_as_not("something to call");
  const auto& [builtin, self] = subject.object<Function>();
  if (builtin.run == nullptr) fail_as_unsupported(fmt::format("'{}'", builtin.name));
  return builtin.run(call(builtin.name, self));
}

// NOLINTEND(misc-no-recursion)

}  // namespace trireme::jinja
