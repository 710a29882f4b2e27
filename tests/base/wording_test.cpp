#include "base/wording.h"

#include <vector>

#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(Wording, Quantities) {
  EXPECT_EQ(format_bytes(512), "512 B");
  EXPECT_EQ(format_bytes(int64_t{9} << 28), "2.25 GiB");
  EXPECT_EQ(format_count(-134515008), "-134,515,008");
  EXPECT_EQ(format_seconds(187), "3m07s");
  EXPECT_EQ(format_seconds(7500), "2h05m");
  EXPECT_EQ(count_of(1, "row"), "1 row");
  EXPECT_EQ(count_of(1200, "row"), "1,200 rows");
}

TEST(Wording, Names) {
  const std::vector<std::string> names = {"batch", "duration", "seed"};
  EXPECT_EQ(list_of(names, "or"), "batch, duration or seed");
  EXPECT_EQ(list_of(names, "and", 1), "batch and 2 more");
  EXPECT_EQ(nearest_name("duratoin", names), "duration");
}

TEST(Wording, UsersTextStaysText) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b\xc3\xa9"), "a\\x1b[2J\n\\u009b\xc3\xa9");
  EXPECT_EQ(shorten("ab\xc3\xa9", 3), "ab...");
}

TEST(Wording, PasswordsInUrlsAreHidden) {
  EXPECT_EQ(printable("get https://bob:hush@host/a@b, s3://id:hu/sh+@bucket"),
            "get https://bob:***@host/a@b, s3://id:***@bucket");
  EXPECT_EQ(printable("/work/http:/bob@mail:h@u:sh@host:80/a"), "/work/http:/bob@mail:***@host:80/a");
  EXPECT_EQ(printable("redis://:123@host"), "redis://:***@host");
  EXPECT_EQ(shorten("https://bob:hushhushhush@host", 16), "https://bob:***@...");
  EXPECT_STREQ(InputError("ftp://bob:hush@host", "no", "").what(), "ftp://bob:***@host: no");
  for (const char* plain : {"hf://datasets/a/b@main/c:d", "http://host:80/a@b", "http://[::1]:80/a@b", "a:/",
                            "x://a:", "http://host:80 and bob@mail", R"({"a":"http://host:80","b":"bob@mail"})"})
    EXPECT_EQ(printable(plain), plain);
}

}  // namespace
}  // namespace trireme::test
