#include <string>

#include "base/json.h"
#include "support/fixtures.h"
#include "text/jinja/template.h"

namespace trireme::test {
namespace {

using jinja::Limits;
using jinja::Template;

std::string render(std::string_view source, const Limits& limits = {}) {
  return Template(source, "t.jinja").render("{}", limits);
}

::testing::AssertionResult stops(std::string_view source, std::initializer_list<std::string_view> parts) {
  return refuses([&] { render(source, {.steps = 200'000, .memory = 1 << 20, .text = 100'000}); }, parts);
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Jinja, RendersAndFailsAsTransformersDoes) {
  const Json expected = Json::read(golden("chat/expected_language.json"), "unused");
  const std::string variables = expected["variables"].string();
  for (const Json& one : expected["cases"].items()) {
    const std::string source = one["template"].string();
    const auto run = [&] { return Template(source, "t.jinja").render(variables); };
    if (!one["text"]) {
      EXPECT_TRUE(refuses(run, {"t.jinja:1"})) << source;
      continue;
    }
    EXPECT_NO_THROW(EXPECT_EQ(run(), one["text"].string()) << source) << source;
  }
}

TEST(Jinja, AnErrorNamesItsLine) {
  EXPECT_TRUE(stops("a\n{{ 'b\nc' }}\n{#\n#}{{ x.y }}", {"t.jinja:5", "'x' is undefined"}));
  EXPECT_TRUE(stops("{% macro m() %}\n\n{{ 1 + 'a' }}{% endmacro %}\n{{ m() }}", {"t.jinja:3", "int and str"}));
  EXPECT_TRUE(stops("\r\n{% if 1 %}\r\n\r\n", {"t.jinja:2", "endif"}));
  EXPECT_TRUE(stops("\n{{ 1 +\n}}", {"t.jinja:3", "expected an expression"}));
  EXPECT_TRUE(stops("\n\xff", {"t.jinja:2", "UTF-8"}));
  EXPECT_TRUE(stops("\n{{ raise_exception('Roles must alternate') }}", {"t.jinja:2", "Roles must alternate"}));
}

TEST(Jinja, WhatIsNotImplementedIsNamed) {
  EXPECT_TRUE(stops("\n{{ [1] | random }}", {"t.jinja:2", "the filter 'random' is not supported"}));
  EXPECT_TRUE(stops("{% extends 'a' %}", {"the tag 'extends' is not supported"}));
  EXPECT_TRUE(stops("{{ 'a'.swapcase() }}", {"'swapcase' is not supported"}));
  EXPECT_TRUE(stops("{{ 2 ** 64 }}", {"64 bits"}));
  EXPECT_TRUE(stops("{{ {}.items }}", {"printing a function"}));
}

TEST(Jinja, StepsAreBounded) {
  const std::string numbers = "{% set all = range(1000) %}";
  EXPECT_TRUE(stops(numbers + "{% for a in all %}{% for b in all %}{% endfor %}{% endfor %}", {"steps"}));
  EXPECT_TRUE(stops(numbers + "{% for a in all %}{{ '' if -1 in all }}{% endfor %}", {"steps"}));
  // Small values that take for ever to compare.
  EXPECT_TRUE(stops(
      "{% set s = namespace(a=1) %}{% for i in range(60) %}{% set s.a = [s.a, s.a] %}{% endfor %}{{ s.a == s.a }}",
      {"steps"}));
}

TEST(Jinja, OutputAndMemoryAreBounded) {
  EXPECT_TRUE(stops("{% for i in range(2000) %}" + std::string(100, 'x') + "{% endfor %}", {"of text"}));
  EXPECT_TRUE(stops("{{ 'abc' * 9000000000000000000 }}", {"of text"}));
  EXPECT_TRUE(stops("{% set s = namespace(a='x') %}{% for i in range(99) %}{% set s.a = s.a + s.a %}{% endfor %}",
                    {"of text"}));
  EXPECT_TRUE(stops("{{ ([1] * 9000000000000000000) | length }}", {"of memory"}));
  EXPECT_EQ(render("{{ '' * 9000000000000000000 }}{{ [] * 9000000000000000000 }}"), "[]");
}

TEST(Jinja, DepthIsBounded) {
  EXPECT_TRUE(stops("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", {"levels deep"}));
  EXPECT_TRUE(stops("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", {"levels deep"}));
  EXPECT_TRUE(stops("{% set s = namespace() %}{% set s.s = s %}{{ s }}", {"levels deep"}));
  EXPECT_TRUE(stops("{{ 1" + repeated(" | abs", 5000) + " }}", {"levels deep"}));
  for (const char* const opening : {"(", "[", "not ", "-", "{1: "}) {
    EXPECT_TRUE(stops("{{ " + repeated(opening, 5000), {"nest more than"})) << opening;
  }
  EXPECT_TRUE(stops(repeated("{% if 1 %}", 5000), {"nest more than"}));
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5000) + " }}"), "5000");
}

TEST(Jinja, BuildingATextOrAListPieceByPieceTakesLinearMemory) {
  EXPECT_EQ(
      render("{% set s = namespace(t='', l=[]) %}{% for i in range(5000) %}"
             "{% set s.t = s.t + 'ten bytes.' %}{% set s.l = s.l + [i] %}{% endfor %}{{ s.t | length, s.l | sum }}",
             {.memory = 2 << 20}),
      "(50000, 12497500)");
}

// The output, with the bytes that came from `m` in brackets.
std::string traced(std::string_view source, std::string_view input) {
  jinja::Sandbox box;
  const jinja::Entry variable{make_text(box, "m"), make_text(box, input, 7)};
  const jinja::Value output = Template(source, "t.jinja").render(box, {.variables = {&variable, 1}});
  std::string shown;
  for (jinja::Pieces pieces(output); const auto piece = pieces.next();) {
    const std::string text(output.text().substr(piece->begin, piece->end - piece->begin));
    shown += piece->origin == 7 ? "[" + text + "]" : text;
  }
  return shown;
}

TEST(Jinja, BytesKeepTheirOrigin) {
  EXPECT_EQ(traced("a{{ ('a ' + m + ' a') | trim | upper }}a", "a é"), "aA [A É] Aa");
  EXPECT_EQ(traced("{% set x %}<{{ m }}>{% endset %}{{ x.split(',')[1] }}{{ x[:2] }}", "a,b"), "[b]><[a]");
  EXPECT_EQ(traced("{{ {'k': m} | tojson }} {{ [m] }}", "a\n"), R"({"k": "[a\n]"} ['[a\n]'])");
  EXPECT_EQ(traced("{{ '<%s>' % m }}{{ '<{}>'.format(m) }}{{ [m, m] | join('-') }}", "a"), "<[a]><[a]>[a]-[a]");
  EXPECT_EQ(traced("{{ (m ~ 'a') | replace('a', 'bb') }}", "a"), "[bb]bb");
  EXPECT_EQ(traced("{% set x = 'a' ~ 1 %}{{ x + m | trim + 'b' }}{{ x }}", "  "), "a1[]ba1");
}

}  // namespace
}  // namespace trireme::test
