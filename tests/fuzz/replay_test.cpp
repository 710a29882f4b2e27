// Runs the fuzz targets on tests/fuzz/cases: the seeds, which are valid, and every input that once found a fault.

#include "fuzz/targets.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

void replay(const char* name, void (*target)(const fuzz::Input&)) {
  int cases = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(golden("../fuzz/cases") / name)) {
    const fs::path& file = entry.path();
    ++cases;
    try {
      target(fuzz::Input::parse(read_file(file)));
    } catch (const InputError& refusal) {
      EXPECT_FALSE(file.filename().string().starts_with("seed")) << file << ": " << refusal.what();
      EXPECT_FALSE(refusal.remedy().empty()) << file;
    } catch (const std::exception& fault) {
      ADD_FAILURE() << file << ": " << fault.what();
    }
  }
  EXPECT_GT(cases, 0);
}

TEST(FuzzCases, Safetensors) { replay("safetensors", fuzz::safetensors); }
TEST(FuzzCases, Tokenizer) { replay("tokenizer", fuzz::tokenizer); }
TEST(FuzzCases, Jinja) { replay("jinja", fuzz::jinja); }
TEST(FuzzCases, Rows) { replay("rows", fuzz::rows); }
TEST(FuzzCases, Samples) { replay("samples", fuzz::samples); }
TEST(FuzzCases, Config) { replay("config", fuzz::config); }
TEST(FuzzCases, Quantized) { replay("quantized", fuzz::quantized); }
TEST(FuzzCases, Manifest) { replay("manifest", fuzz::manifest); }

}  // namespace
}  // namespace trireme::test
