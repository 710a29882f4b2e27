#include <fmt/format.h>

#include <algorithm>

#include "cli/program.h"

namespace trireme::test {
namespace {

class Milabench : public Program {
 protected:
  // The shell gives the program descriptor 7, as the harness does.
  Outcome run_into_file(const Words& arguments) const {
    return run_command(Words{"/bin/sh", "-c", "DATA_FD=7 exec \"$@\" 7>data", "sh", path()} + arguments);
  }
};

TEST_F(Milabench, RankZeroReportsEachUpdateUntilTheHarnessHasEnough) {
  const ScopedVariable config("MILABENCH_CONFIG", R"({"voir": {"options": {"stop": 3}}})");
  ASSERT_TRUE(run_into_file(golden_job("train") + Words{"--ranks=2"}).exited(0, {"stops after 3 updates"}));
  const std::vector<Json> lines = json_lines(read_file(folder_ / "data"));
  const std::vector<Json> steps = events("step");
  ASSERT_EQ(steps.size(), 3);
  ASSERT_EQ(lines.size(), 9);
  for (size_t k = 0; k < steps.size(); ++k) {
    EXPECT_EQ(lines[3 * k]["task"].string(), "train");
    EXPECT_DOUBLE_EQ(lines[3 * k]["rate"].number(), steps[k]["tokens"].number() / steps[k]["seconds"].number());
    EXPECT_EQ(lines[3 * k + 1]["loss"].number(), steps[k]["loss"].number());
    EXPECT_EQ(lines[3 * k + 2]["progress"].shown(), fmt::format("[{},3]", k + 1));
  }
  EXPECT_FALSE(fs::exists(folder_ / "out/model"));
}

TEST_F(Milabench, StdoutCarriesVoirsEscapeForm) {
  const ScopedVariable descriptor("DATA_FD", "1");
  const ScopedVariable count("VOIR_EARLYSTOP_COUNT", "1");
  const ScopedVariable skip("VOIR_EARLYSTOP_SKIP", "1");
  const std::string out = run(golden_job("train")).out;
  EXPECT_TRUE(out.ends_with(Json::read(golden("import/voir.json"), "unused")["escaped"].string())) << out;
  EXPECT_EQ(std::ranges::count(out, '\x1b'), 6);
}

TEST_F(Milabench, ADescriptorThatCannotBeWrittenIsRefused) {
  for (const char* value : {"987", "three"}) {
    const ScopedVariable descriptor("DATA_FD", value);
    EXPECT_TRUE(run(golden_job("train")).exited(2, {"DATA_FD", value}));
  }
}

}  // namespace
}  // namespace trireme::test
