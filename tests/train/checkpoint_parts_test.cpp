// What guards a run's folder and its checkpoints. cli/checkpoints_test.cpp has them in real runs.

#include <atomic>
#include <thread>

#include "supervise/lease.h"
#include "support/fixtures.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/checkpoint/manifest.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;

TEST(Lease, OneFromAnotherHostHoldsWhileItIsRenewedAndThenExpires) {
  const TempFolder folder;
  const Lease::Terms terms{10ms, 1h};
  const fs::path theirs = folder.write(".lease-7", "4242/1/another-boot far-host");
  std::atomic<bool> done = false;
  std::thread renewing([&] {
    while (!done) fs::last_write_time(theirs, fs::file_time_type::clock::now());
  });
  EXPECT_TRUE(refuses([&] { Lease(folder.path(), "output", {}, terms); }, {"still going", "process 4242 on far-host"}));
  done = true;
  renewing.join();

  fs::last_write_time(theirs, fs::file_time_type::clock::now() - 1h + 50ms);
  std::atomic<bool> lost = false;
  {
    const Lease lease(
        folder.path(), "output", [&] { lost = true; }, terms);
    EXPECT_TRUE(lease.is_held());
    EXPECT_TRUE(refuses([&] { Lease(folder.path(), "output", {}, terms); }, {"still going"}));
    folder.write(".lease-9", "a successor");
    while (!lost) std::this_thread::yield();
  }
  EXPECT_TRUE(fs::exists(folder / ".lease-9"));
}

TEST(Manifest, ASoundChecksumDoesNotExcuseAFileOutsideOrASliceBeyondItsTensor) {
  const auto refused = [](const std::function<void(Manifest&)>& change, std::string_view words) {
    Manifest manifest{.parts = {{"rank-00000.safetensors", 64, {1}}},
                      .tensors = {{"weights/w", {DType::kF32, {2, 4}, {{0, 8, 8, {0, 4, 4, 0}}}}}}};
    EXPECT_EQ(parse_manifest(manifest.text(), "m").text(), manifest.text());
    change(manifest);
    return refuses([&] { parse_manifest(manifest.text(), "m"); }, {words});
  };
  for (const char* name : {"../x", "/etc/x", "a/../../x", ""})
    EXPECT_TRUE(refused([&](Manifest& m) { m.parts[0].name = name; }, "leads out"));
  EXPECT_TRUE(refused([](Manifest& m) { m.parts[0].bytes = 32; }, "beyond its file"));
  EXPECT_TRUE(refused([](Manifest& m) { m.parts[0].checksums = {}; }, "do not cover"));
  EXPECT_TRUE(refused([](Manifest& m) { m.tensors["weights/w"].slices[0].window.origin = 1; }, "beyond its tensor"));
  EXPECT_TRUE(refused([](Manifest& m) { m.tensors["weights/w"].slices[0].count = 7; }, "7 of 8"));
  EXPECT_TRUE(refused([](Manifest& m) { m.tensors["weights/w"].slices[0].part = 1; }, "out of range"));
}

TEST(CheckpointStore, TheBestNeverDisplacesTheNewest) {
  using Updates = std::vector<int64_t>;
  EXPECT_EQ(checkpoints_to_keep({8, 9, 10, 11}, 2, std::nullopt), (Updates{10, 11}));
  EXPECT_EQ(checkpoints_to_keep({8, 9, 10, 11}, 1, 8), (Updates{8, 11}));
  EXPECT_EQ(checkpoints_to_keep({8, 9, 10, 11}, 2, 11), (Updates{10, 11}));
  EXPECT_EQ(checkpoints_to_keep({8, 9}, 0, std::nullopt), (Updates{8, 9}));
}

}  // namespace
}  // namespace trireme::test
