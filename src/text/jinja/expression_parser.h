#pragma once

#include <initializer_list>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace trireme::jinja {

// A cursor over the tokens, and Jinja's grammar of expressions.
class ExpressionParser {
 public:
  // Counts one level of nesting while it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  ExpressionParser(std::vector<Token> tokens, Program& program, int& line);

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& take();
  // `word` is a name or a symbol.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Type type, std::string_view description);
  [[noreturn]] void fail_on_token(std::string_view expected);

  Expression& make(Expression::Type type, std::vector<const Expression*> operands = {});
  const Expression* constant(const Value& value);
  const Expression* text(std::string_view contents) { return constant(make_text(program_.constants, contents)); }
  // How often the template has named a variable so far.
  int64_t mentions(Name name) const { return mentions_[name]; }

  // `may_choose` allows `a if b else c`, which `if` and `for` tags take only in brackets.
  const Expression* expression(bool may_choose = true);
  // One expression, or several with commas as a tuple.
  const Expression* expressions(bool may_choose = true);
  const Expression* variable();
  // A variable, a namespace's attribute, or a tuple of them.
  const Expression* target();
  // A filter's name and arguments, after its bar.
  const Expression* filter(const Expression* input);

 private:
  using Rule = const Expression* (ExpressionParser::*)();
  using Symbols = std::initializer_list<std::pair<std::string_view, Operator>>;

  Name intern(const std::string& word);
  bool ends_tuple() const;
  const Expression* chain(Expression::Type type, Rule operand, Symbols symbols);
  const Expression* disjunction();
  const Expression* conjunction();
  const Expression* negation();
  const Expression* comparison();
  const Expression* sum();
  const Expression* joining();
  const Expression* product();
  const Expression* power();
  const Expression* filtered();
  const Expression* signed_term();
  const Expression* term();
  const Expression* primary();
  const Expression* number();
  const Expression* collection(Expression::Type type, std::string_view close);
  const Expression* subscript(const Expression* object);
  const Expression* test(const Expression* input);
  Expression& call(Expression::Type type, const Expression* subject);

  std::vector<Token> tokens_;
  size_t next_ = 0;
  Program& program_;
  int& line_;
  int depth_ = 0;
  std::unordered_map<std::string, Name> names_;
  std::vector<int64_t> mentions_;
};

}  // namespace trireme::jinja
