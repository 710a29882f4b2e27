// Jinja's grammar of statements.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/wording.h"
#include "text/jinja/expression_parser.h"

namespace trireme::jinja {
namespace {

// NOLINTBEGIN(misc-no-recursion): Nesting bounds the depth.

class Parser {
 public:
  Parser(std::string_view source, Program& program, int& line)
      : in_(tokenize(source, line), program, line), program_(program), line_(line) {}

  // Reads up to a tag that starts with one of `ends`, which is the next token afterwards; with none, to the very end.
  Body body_up_to(std::initializer_list<std::string_view> ends) {
    const ExpressionParser::Nesting nesting(in_);
    const int opened = line_;
    Body body;
    while (in_.peek().type != Token::Type::kEnd) {
      const Token& token = in_.take();
      if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.sees(end); }) &&
          token.type == Token::Type::kOpenBlock) {
        return body;
      }
      Statement& statement = program_.statements.emplace_back(Statement{Statement::Type::kOutput, token.line});
      body.push_back(&statement);
      if (token.type == Token::Type::kData) {
        statement.value = in_.text(token.text);
      } else if (token.type == Token::Type::kOpenOutput) {
        statement.value = in_.expressions();
        in_.expect(Token::Type::kCloseOutput, "'}}'");
      } else {
        read_tag(statement);
        in_.expect(Token::Type::kCloseBlock, "'%}'");
      }
    }
    line_ = opened;
    if (ends.size() > 0) fail(fmt::format("the block that starts here has no '{}'", *(ends.end() - 1)));
    return body;
  }

 private:
  Body branch(std::initializer_list<std::string_view> ends) {
    in_.accept(":");
    in_.expect(Token::Type::kCloseBlock, "'%}'");
    return body_up_to(ends);
  }

  Body block(std::string_view end) {
    Body body = branch({end});
    in_.take();
    return body;
  }

  // The body of what is a function in Python, which no `break` can leave.
  void read_function(Statement& statement, std::string_view end) {
    const int64_t varargs = in_.mentions(kVarargsName);
    const int64_t kwargs = in_.mentions(kKwargsName);
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    statement.body = block(end);
    is_in_loop_ = was_in_loop;
    statement.uses_varargs = in_.mentions(kVarargsName) > varargs;
    statement.uses_kwargs = in_.mentions(kKwargsName) > kwargs;
  }

  void read_tag(Statement& statement) {
    const std::string& tag = in_.expect(Token::Type::kName, "the name of a tag").text;
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "with") return read_with(statement);
    if (tag == "macro" || tag == "call") return read_macro(statement, tag == "call");
    if (tag == "print") {
      statement.value = in_.expression();
    } else if (tag == "filter") {
      statement.type = Statement::Type::kFilterBlock;
      statement.value = filters(in_.filter(&in_.make(Expression::Type::kBlockText)));
      statement.body = block("endfilter");
    } else if (tag == "generation") {
      statement.type = Statement::Type::kGeneration;
      program_.has_generation_blocks = true;
      read_function(statement, "endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!is_in_loop_) fail(fmt::format("'{}' is outside a loop", tag));
      statement.type = tag == "break" ? Statement::Type::kBreak : Statement::Type::kContinue;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      fail(fmt::format("'{}' does not belong to the block that is open", shorten(tag)));
    } else {
      fail_as_unsupported(fmt::format("the tag '{}'", shorten(tag)));
    }
  }

  const Expression* filters(const Expression* input) {
    while (in_.accept("|")) input = in_.filter(input);
    return input;
  }

  void read_if(Statement& statement) {
    statement.type = Statement::Type::kIf;
    do {
      statement.branches.push_back({in_.expressions(/*may_choose=*/false), branch({"elif", "else", "endif"})});
    } while (in_.accept("elif"));
    if (in_.take().text == "else") statement.branches.push_back({nullptr, block("endif")});
  }

  void read_for(Statement& statement) {
    statement.type = Statement::Type::kFor;
    statement.target = in_.target();
    in_.expect("in");
    statement.value = in_.expressions(/*may_choose=*/false);
    if (in_.accept("if")) statement.condition = in_.expression();
    statement.is_recursive = in_.accept("recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    statement.body = branch({"else", "endfor"});
    is_in_loop_ = was_in_loop;
    if (in_.take().text == "else") statement.otherwise = block("endfor");
  }

  void read_set(Statement& statement) {
    statement.target = in_.target();
    statement.type = in_.accept("=") ? Statement::Type::kSet : Statement::Type::kSetBlock;
    statement.value =
        statement.type == Statement::Type::kSet ? in_.expressions() : filters(&in_.make(Expression::Type::kBlockText));
    if (statement.type == Statement::Type::kSetBlock) statement.body = block("endset");
  }

  void read_with(Statement& statement) {
    statement.type = Statement::Type::kWith;
    Expression& targets = in_.make(Expression::Type::kTuple);
    Expression& values = in_.make(Expression::Type::kTuple);
    while (in_.peek().type != Token::Type::kCloseBlock) {
      if (!targets.operands.empty()) in_.expect(",");
      targets.operands.push_back(in_.target());
      in_.expect("=");
      values.operands.push_back(in_.expression());
    }
    statement.target = &targets;
    statement.value = &values;
    statement.body = block("endwith");
  }

  void read_macro(Statement& statement, bool is_caller) {
    statement.type = is_caller ? Statement::Type::kCallBlock : Statement::Type::kMacro;
    if (!is_caller) statement.target = in_.variable();
    if (!is_caller || in_.sees("(")) {
      for (in_.expect("("); !in_.accept(")");) {
        if (!statement.parameters.empty()) in_.expect(",");
        statement.parameters.push_back({in_.variable()->name, in_.accept("=") ? in_.expression() : nullptr});
      }
    }
    if (is_caller) {
      statement.value = in_.expression();
      if (statement.value->type != Expression::Type::kCall) fail("'call' needs a call of a macro");
    }
    read_function(statement, is_caller ? "endcall" : "endmacro");
  }

  ExpressionParser in_;
  Program& program_;
  int& line_;
  bool is_in_loop_ = false;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

void parse(std::string_view source, Program& program, int& line) {
  program.body = Parser(source, program, line).body_up_to({});
}

}  // namespace trireme::jinja
