#include "support/fixtures.h"

#include <cstdlib>

namespace trireme::test {
namespace {

void assign(const char* name, const std::optional<std::string>& value) {
  if (value) {
    ::setenv(name, value->c_str(), 1);
  } else {
    ::unsetenv(name);
  }
}

}  // namespace

fs::path golden(const fs::path& name) { return fs::path(GOLDEN_FOLDER) / name; }

TempFolder::TempFolder() {
  std::string pattern = (fs::temp_directory_path() / "trireme-test-XXXXXX").string();
  expect(::mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
  path_ = fs::canonical(pattern);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempFolder::write(const fs::path& name, std::string_view contents) const {
  fs::path file = path_ / name;
  make_folder(file.parent_path());
  File(file, File::Mode::kReplace).write(contents);
  return file;
}

ScopedVariable::ScopedVariable(const char* name, const std::optional<std::string>& value)
    : name_(name), before_(environment_variable(name)) {
  assign(name_, value);
}

ScopedVariable::~ScopedVariable() { assign(name_, before_); }

::testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << "\"" << part << "\" is not in:\n" << text;
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult fails(ExitStatus status, const std::function<void()>& action,
                                 std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    if (error.status() != status || error.remedy().empty()) {
      return ::testing::AssertionFailure() << "wrong status or no remedy: " << error.what();
    }
    return mentions(std::string(error.what()) + "\n" + error.remedy(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace trireme::test
