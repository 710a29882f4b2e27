#include "text/jinja/expression_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/wording.h"

namespace trireme::jinja {
namespace {

constexpr int kDeepestNesting = 100;

std::string describe(const Token& token) {
  switch (token.type) {
    case Token::Type::kEnd: return "the end of the template";
    case Token::Type::kCloseBlock:
    case Token::Type::kCloseOutput: return "the end of the tag";
    case Token::Type::kString: return "a string";
    default: return fmt::format("'{}'", printable(shorten(token.text)));
  }
}

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (depth_ == kDeepestNesting) fail(fmt::format("tags or brackets nest more than {} deep", kDeepestNesting));
  ++depth_;
}

ExpressionParser::ExpressionParser(std::vector<Token> tokens, Program& program, int& line)
    : tokens_(std::move(tokens)), program_(program), line_(line) {
  for (const char* const known : {"loop", "caller", "varargs", "kwargs"}) intern(known);
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  line_ = token.line;
  ++next_;
  return token;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::kName || token.type == Token::Type::kSymbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_on_token(fmt::format("'{}'", word));
}

const Token& ExpressionParser::expect(Token::Type type, std::string_view description) {
  if (peek().type != type) fail_on_token(description);
  return take();
}

void ExpressionParser::fail_on_token(std::string_view expected) {
  fail(fmt::format("expected {}, not {}", expected, describe(take())));
}

Expression& ExpressionParser::make(Expression::Type type, std::vector<const Expression*> operands) {
  return program_.expressions.emplace_back(Expression{type, line_, std::move(operands)});
}

const Expression* ExpressionParser::constant(const Value& value) {
  Expression& node = make(Expression::Type::kConstant);
  node.value = value;
  return &node;
}

Name ExpressionParser::intern(const std::string& word) {
  const auto [entry, is_new] = names_.emplace(word, names_.size());
  if (is_new) {
    program_.names.push_back(make_text(program_.constants, word));
    mentions_.push_back(0);
  }
  return entry->second;
}

const Expression* ExpressionParser::variable() {
  const Name name = intern(expect(Token::Type::kName, "a name").text);
  ++mentions_[name];
  Expression& node = make(Expression::Type::kVariable);
  node.name = name;
  return &node;
}

bool ExpressionParser::ends_tuple() const {
  return peek().type == Token::Type::kCloseBlock || peek().type == Token::Type::kCloseOutput || sees(")");
}

// NOLINTBEGIN(misc-no-recursion): Nesting bounds the depth.

const Expression* ExpressionParser::target() {
  const Nesting nesting(*this);
  std::vector<const Expression*> parts;
  do {
    if (accept("(")) {
      parts.push_back(target());
      expect(")");
    } else if (const Expression* const name = variable(); accept(".")) {
      Expression& attribute = make(Expression::Type::kAttribute, {name});
      attribute.value = make_text(program_.constants, expect(Token::Type::kName, "a name").text);
      parts.push_back(&attribute);
    } else {
      parts.push_back(name);
    }
    if (parts.size() == 1 && !sees(",")) return parts[0];
  } while (accept(",") && !ends_tuple() && !sees("in"));
  return &make(Expression::Type::kTuple, std::move(parts));
}

const Expression* ExpressionParser::expressions(bool may_choose) {
  std::vector<const Expression*> parts = {expression(may_choose)};
  if (!sees(",")) return parts[0];
  while (accept(",") && !ends_tuple()) parts.push_back(expression(may_choose));
  return &make(Expression::Type::kTuple, std::move(parts));
}

const Expression* ExpressionParser::expression(bool may_choose) {
  const Nesting nesting(*this);
  const Expression* result = disjunction();
  while (may_choose && accept("if")) {
    const Expression* const condition = disjunction();
    result = &make(Expression::Type::kChoice, {condition, result, accept("else") ? expression() : constant(Value())});
  }
  return result;
}

const Expression* ExpressionParser::disjunction() {
  const Expression* left = conjunction();
  while (accept("or")) left = &make(Expression::Type::kOr, {left, conjunction()});
  return left;
}

const Expression* ExpressionParser::conjunction() {
  const Expression* left = negation();
  while (accept("and")) left = &make(Expression::Type::kAnd, {left, negation()});
  return left;
}

const Expression* ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(*this);
  return &make(Expression::Type::kNot, {negation()});
}

const Expression* ExpressionParser::chain(Expression::Type type, Rule operand, Symbols symbols) {
  const Expression* const first = (this->*operand)();
  Expression* node = nullptr;
  while (true) {
    const auto* const symbol = std::ranges::find_if(symbols, [&](const auto& one) { return sees(one.first); });
    if (symbol == symbols.end()) return node != nullptr ? node : first;
    take();
    if (symbol->second == Operator::kNotIn) expect("in");
    if (node == nullptr) node = &make(type, {first});
    node->operators.push_back(symbol->second);
    node->operands.push_back((this->*operand)());
  }
}

const Expression* ExpressionParser::comparison() {
  return chain(Expression::Type::kCompare, &ExpressionParser::sum,
               {{"==", Operator::kEqual},
                {"!=", Operator::kUnequal},
                {"<", Operator::kLess},
                {"<=", Operator::kLessOrEqual},
                {">", Operator::kGreater},
                {">=", Operator::kGreaterOrEqual},
                {"in", Operator::kIn},
                {"not", Operator::kNotIn}});
}

const Expression* ExpressionParser::sum() {
  return chain(Expression::Type::kOperators, &ExpressionParser::joining,
               {{"+", Operator::kAdd}, {"-", Operator::kSubtract}});
}

const Expression* ExpressionParser::joining() {
  return chain(Expression::Type::kOperators, &ExpressionParser::product, {{"~", Operator::kJoin}});
}

const Expression* ExpressionParser::product() {
  return chain(
      Expression::Type::kOperators, &ExpressionParser::power,
      {{"*", Operator::kMultiply}, {"/", Operator::kDivide}, {"//", Operator::kFloorDivide}, {"%", Operator::kModulo}});
}

const Expression* ExpressionParser::power() {
  return chain(Expression::Type::kOperators, &ExpressionParser::filtered, {{"**", Operator::kPower}});
}

const Expression* ExpressionParser::filtered() {
  const Expression* result = signed_term();
  while (sees("|") || sees("is") || sees("(")) {
    result = accept("|") ? filter(result) : (accept("is") ? test(result) : &call(Expression::Type::kCall, result));
  }
  return result;
}

const Expression* ExpressionParser::signed_term() {
  if (!sees("-") && !sees("+")) return term();
  const Nesting nesting(*this);
  const bool negates = take().text == "-";
  // Unlike multiplication, raising to the power of 1 takes only numbers.
  Expression& node = make(Expression::Type::kOperators,
                          {signed_term(), constant(Value::integer(1)), constant(Value::integer(negates ? -1 : 1))});
  node.operators = {Operator::kPower, Operator::kMultiply};
  return &node;
}

const Expression* ExpressionParser::term() {
  const Expression* result = primary();
  while (true) {
    if (sees("(")) {
      result = &call(Expression::Type::kCall, result);
    } else if (accept("[")) {
      result = subscript(result);
      expect("]");
    } else if (!accept(".")) {
      return result;
    } else if (peek().type == Token::Type::kInteger) {
      result = &make(Expression::Type::kItem, {result, number()});
    } else {
      Expression& attribute = make(Expression::Type::kAttribute, {result});
      attribute.value = make_text(program_.constants, expect(Token::Type::kName, "a name").text);
      result = &attribute;
    }
  }
}

const Expression* ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(Value::boolean(true));
  if (accept("false") || accept("False")) return constant(Value::boolean(false));
  if (accept("none") || accept("None")) return constant(Value::none());
  if (peek().type == Token::Type::kName) return variable();
  if (peek().type == Token::Type::kInteger || peek().type == Token::Type::kFloat) return number();
  if (peek().type == Token::Type::kString) {
    std::string joined;
    while (peek().type == Token::Type::kString) joined += take().text;
    return text(joined);
  }
  if (accept("[")) return collection(Expression::Type::kList, "]");
  if (accept("{")) return collection(Expression::Type::kDict, "}");
  if (!accept("(")) fail_on_token("an expression");
  const Expression* const inside = sees(")") ? &make(Expression::Type::kTuple) : expressions();
  expect(")");
  return inside;
}

const Expression* ExpressionParser::number() {
  const Token& token = take();
  std::string digits = token.text;
  std::erase(digits, '_');
  const size_t prefix = digits.size() > 1 ? std::string_view("xXoObB").find(digits[1]) : std::string_view::npos;
  const int base = prefix == std::string_view::npos ? 10 : (prefix < 2 ? 16 : (prefix < 4 ? 8 : 2));
  const char* const end = digits.data() + digits.size();
  int64_t whole = 0;
  double real = 0;
  const bool is_real = token.type == Token::Type::kFloat;
  const auto [stop, error] = is_real ? std::from_chars(digits.data(), end, real)
                                     : std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, whole, base);
  if (error != std::errc() || stop != end) fail(fmt::format("{} is not a number of 64 bits", shorten(token.text)));
  return constant(is_real ? Value::real(real) : Value::integer(whole));
}

const Expression* ExpressionParser::collection(Expression::Type type, std::string_view close) {
  Expression& node = make(type);
  while (!accept(close)) {
    node.operands.push_back(expression());
    if (type == Expression::Type::kDict) {
      expect(":");
      node.operands.push_back(expression());
    }
    if (!sees(close)) expect(",");
  }
  return &node;
}

const Expression* ExpressionParser::subscript(const Expression* object) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant(Value::none()) : expression(); };
  const Expression* const start = sees(":") ? bound() : expression();
  if (!accept(":")) return &make(Expression::Type::kItem, {object, start});
  return &make(Expression::Type::kSlice, {object, start, bound(), accept(":") ? bound() : constant(Value::none())});
}

Expression& ExpressionParser::call(Expression::Type type, const Expression* subject) {
  using Form = Argument::Form;
  Expression& node = make(type, {subject});
  if (!accept("(")) return node;
  while (!accept(")")) {
    Argument argument{accept("*") ? Form::kList : (accept("**") ? Form::kDict : Form::kPositional)};
    if (argument.form == Form::kPositional && peek().type == Token::Type::kName && sees("=", 1)) {
      argument = {Form::kNamed, make_text(program_.constants, take().text)};
      take();
    }
    argument.value = expression();
    node.arguments.push_back(argument);
    if (!sees(")")) expect(",");
  }
  return node;
}

const Expression* ExpressionParser::filter(const Expression* input) {
  const std::string& name = expect(Token::Type::kName, "the name of a filter").text;
  Expression& node = call(Expression::Type::kFilter, input);
  node.value = make_text(program_.constants, name);
  node.routine = find_filter(name);
  return &node;
}

const Expression* ExpressionParser::test(const Expression* input) {
  const bool is_negated = accept("not");
  const std::string& name = expect(Token::Type::kName, "the name of a test").text;
  // One argument may go without brackets, as in `is divisibleby 3`.
  const Token::Type next = peek().type;
  const bool is_bare = (next == Token::Type::kName && !sees("else") && !sees("or") && !sees("and")) || sees("[") ||
                       sees("{") || next == Token::Type::kString || next == Token::Type::kInteger ||
                       next == Token::Type::kFloat;
  Expression& node = call(Expression::Type::kFilter, input);
  if (is_bare) node.arguments.push_back({Argument::Form::kPositional, {}, term()});
  node.value = make_text(program_.constants, name);
  node.routine = find_test(name);
  return is_negated ? &make(Expression::Type::kNot, {&node}) : &node;
}

// NOLINTEND(misc-no-recursion)

}  // namespace trireme::jinja
