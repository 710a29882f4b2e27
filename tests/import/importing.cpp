#include "import/importing.h"

#include <algorithm>
#include <cmath>

#include "job/job_file.h"

namespace trireme::test {

Importing::Importing() { fs::current_path(folder_.path()); }

Importing::~Importing() { fs::current_path(earlier_folder_); }

Launch Importing::launch(const std::string& text, const Words& words, int ranks) const {
  if (!text.empty()) folder_.write("job.yaml", text);
  const auto divide = std::ranges::find(words, "--");
  const auto flags = divide == words.end() ? divide : divide + 1;
  return {text.empty() ? "" : "job.yaml", {words.begin(), divide}, {flags, words.end()}, ranks};
}

Imported Importing::imported(const std::string& text, const Words& words, int ranks) const {
  return import::import_job(launch(text, words, ranks), /*must_run=*/false).value();
}

std::map<std::string, std::string> Importing::translated(const std::string& text, const Words& words, int ranks) const {
  const Imported result = imported(text, words, ranks);
  std::map<std::string, std::string> values;
  for (const Setting& setting : settings_of(result.job)) values[setting.key] = setting.value;
  // What `trireme import` prints is the same job, wherever it is put.
  for (const Setting& setting : settings_of(read_job(folder_.write("printed/job.yaml", write_imported(result)), {}))) {
    if (result.job.origins.contains(setting.key)) {
      EXPECT_EQ(setting.value, values[setting.key]) << setting.key;
    }
  }
  return values;
}

std::string Importing::notices(const std::string& text, const Words& words, int ranks) const {
  std::string all;
  for (const std::string& notice : imported(text, words, ranks).notices) all += notice + "\n";
  return all;
}

::testing::AssertionResult Importing::refused(const std::string& text, const Words& words,
                                              std::initializer_list<std::string_view> parts, int ranks) const {
  return refuses([&] { import::import_job(launch(text, words, ranks), /*must_run=*/true); }, parts);
}

void Importing::expect_same_training(const Json& golden, const std::string& output) const {
  const std::vector<Json> steps = events("step", output);
  const std::vector<Json> losses = golden["loss"].items();
  const std::vector<Json> rates = golden["lr"].items();
  const std::vector<Json> norms = golden["grad_norm"] ? golden["grad_norm"].items() : std::vector<Json>();
  ASSERT_EQ(steps.size(), losses.size());
  ASSERT_EQ(steps.size(), rates.size());
  for (size_t k = 0; k < steps.size(); ++k) {
    EXPECT_NEAR(steps[k]["loss"].number(), losses[k].number(), 1e-4) << "update " << k;
    EXPECT_NEAR(steps[k]["lr"].number(), rates[k].number(), 1e-12 * rates[k].number() + 1e-18) << "update " << k;
  }
  for (size_t k = 0; k < norms.size(); ++k)
    EXPECT_NEAR(steps.at(k)["grad_norm"].number(), norms[k].number(), 1e-3 * norms[k].number()) << "update " << k;
}

}  // namespace trireme::test
