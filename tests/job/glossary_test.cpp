#include "job/glossary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/strings.h"
#include "job/job_file.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(Glossary, ThePageIsTheTableThatAnswersAnUnknownKey) {
  std::string rows;
  for (const GlossaryEntry& entry : glossary()) {
    const auto words = split(entry.their_keys, " ");
    rows += fmt::format("| {} | `{}` | `{}` | {} |\n", entry.idea, fmt::join(words, "`, `"), entry.key, entry.note);
    EXPECT_TRUE(is_job_key(entry.key)) << entry.key;
    for (const std::string_view word : words) {
      Job job;
      EXPECT_TRUE(refuses([&] { apply_override(job, fmt::format("train.{}=1", word)); }, {entry.key, entry.note}));
    }
  }
  EXPECT_TRUE(read_file(golden("../../docs/glossary.md")).ends_with("|---|\n" + rows)) << rows;
}

}  // namespace
}  // namespace trireme::test
