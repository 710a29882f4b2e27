#include "train/prefix_lease.h"

#include "support/fixtures.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kOwner = ".trireme-lease/owner";

TEST(PrefixLease, ASilentOwnerElsewhereExpiresAndATakeOverIsNoticed) {
  const TempFolder folder;
  folder.write(kOwner, "elsewhere host 1");
  std::promise<void> lost;
  const PrefixLease lease(open_storage(folder.path()), "key", [&] { lost.set_value(); }, {10ms, 30ms});
  EXPECT_TRUE(lease.is_held());
  const std::future<void> noticed = lost.get_future();
  do {
    write_file_atomically(folder / kOwner, "elsewhere host 2");  // a renewal may be under way, and replace it
  } while (noticed.wait_for(50ms) != std::future_status::ready);
  EXPECT_FALSE(lease.is_held());
}

TEST(PrefixLease, AStoreThatFailsIsNoLoss) {
  const TempFolder folder;
  const PrefixLease lease(open_storage(folder / "store"), "key", [] { ADD_FAILURE(); }, {1ms, 30ms});
  for (std::error_code renewed; !fs::is_symlink(folder / "store");) {
    fs::remove_all(folder / "store", renewed);
    fs::create_symlink("store", folder / "store", renewed);  // a loop, on which every call fails
  }
  std::this_thread::sleep_for(50ms);
  EXPECT_TRUE(lease.is_held());
  fs::remove(folder / "store");
  while (!fs::exists(folder / "store" / kOwner)) std::this_thread::sleep_for(1ms);
}

}  // namespace
}  // namespace trireme::test
