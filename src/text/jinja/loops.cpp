#include <limits>

#include "text/jinja/interpreter.h"

namespace trireme::jinja {

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

Interpreter::Flow Interpreter::execute_loop(const Statement& statement, const Value& iterable, int64_t depth,
                                            Scope& scope, TextBuilder& out) {
  const Value list = iterate(box_, iterable);
  const bool tests = statement.condition != nullptr;
  Loop& loop = *box_.make(Loop{.statement = &statement,
                               .outer = &scope,
                               .testing = tests ? &new_scope(&scope) : nullptr,
                               .untested = list.part(0, tests ? list.size() : 0),
                               .items = list.items().first(tests ? 0 : list.size()),
                               .depth = depth});
  Scope& inner = new_scope(&scope);
  bool has_finished_a_pass = false;
  for (; has_item(loop, loop.index); ++loop.index) {
    line_ = statement.line;
    inner.bindings.size = 0;
    assign(*statement.target, loop.items[loop.index], inner);
    bind(inner, kLoopName, {Kind::kLoop, &loop});
    const Flow flow = execute(statement.body, inner, out);
    if (flow == Flow::kBreak) break;
    has_finished_a_pass = has_finished_a_pass || flow == Flow::kOn;
  }
  // As in Jinja, passes that `break` or `continue` cut short do not count.
  if (has_finished_a_pass || statement.otherwise.empty()) return Flow::kOn;
  return execute(statement.otherwise, new_scope(&scope), out);
}

bool Interpreter::has_item(Loop& loop, size_t index) {
  while (index >= loop.items.size() && loop.untested.truth()) {
    const Value item = loop.untested.items().front();
    loop.untested = loop.untested.part(1, loop.untested.size());
    assign(*loop.statement->target, item, *loop.testing);
    if (evaluate(*loop.statement->condition, *loop.testing).truth()) box_.push(loop.passed, item);
    loop.items = loop.passed.span();
  }
  return index < loop.items.size();
}

Value Interpreter::loop_attribute(const Value& object, const Value& name) {
  static constexpr Builtin kMethods[] = {
      {"cycle",
       [](const Call& call) {
         if (call.positional.empty()) fail("loop.cycle needs items");
         return call.positional[call.self.object<Loop>().index % call.positional.size()];
       }},
      {"changed",
       [](const Call& call) {
         Value& before = call.self.object<Loop>().last_changed;
         const Value now = make_list(call.box, call.positional);
         const bool has_changed = !equal(call.box, before, now);
         before = now;
         return Value::boolean(has_changed);
       }},
  };
  auto& loop = object.object<Loop>();
  const std::string_view word = name.text();
  const auto index = static_cast<int64_t>(loop.index);
  if (word == "index0" || word == "index") return Value::integer(word == "index" ? index + 1 : index);
  if (word == "first") return Value::boolean(index == 0);
  if (word == "last") return Value::boolean(!has_item(loop, index + 1));
  if (word == "previtem" && index > 0) return loop.items[index - 1];
  if (word == "nextitem" && has_item(loop, index + 1)) return loop.items[index + 1];
  if (word == "depth0" || word == "depth") return Value::integer(word == "depth" ? loop.depth + 1 : loop.depth);
  if (word == "length" || word == "revindex" || word == "revindex0") {
    has_item(loop, std::numeric_limits<size_t>::max());
    const int64_t length = std::ssize(loop.items);
    return Value::integer(word == "length" ? length : length - index - (word == "revindex" ? 0 : 1));
  }
  const Builtin* const method = find_builtin(kMethods, word);
  return method != nullptr ? make_function(box_, *method, object) : Value::undefined(name);
}

Value Interpreter::call_loop(const Loop& loop, const Call& call) {
  if (!loop.statement->is_recursive) fail("only a loop that is marked 'recursive' can be called");
  TextBuilder out(box_);
  execute_loop(*loop.statement, call.bind({"iterable"}, 1)[0], loop.depth + 1, *loop.outer, out);
  return out.text();
}

// NOLINTEND(misc-no-recursion)

}  // namespace trireme::jinja
