// Values as people type them.
#include "tools/command/cli/values.hpp"

#include <doctest/doctest.h>

#include "tools/command/cli/command.hpp"

namespace tutti::cli {
namespace {

using Sizes = std::vector<std::uint64_t>;

TEST_CASE("both ends of a range of ranks count") {
  CHECK(parse_ranks("1..3,32") == std::vector{1, 2, 3, 32});
  CHECK(parse_ranks("8, 2..2, 8") == std::vector{2, 8});
  CHECK(parse_ranks("1048576") == std::vector{1 << 20});
  for (const char* text :
       {"", "0", "-1", "4..2", "1..", "1...4", "2,", "four", "1.5", "1..1000000", "99999999999999999999"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_ranks(text), UsageError);
  }
  CHECK_THROWS_AS(parse_ranks("9", 8), UsageError);
}

TEST_CASE("sizes take units, all powers of 1024") {
  for (const char* text : {"4k", "4K", "4KB", "4KiB", "4 kib", "4096", "4096B"})
    CHECK(parse_bytes("--bytes", text) == 4096);
  CHECK(parse_bytes("--bytes", "5G") == std::uint64_t{5} << 30);
  for (const char* text :
       {"", "K", "-1", "1.5M", "4Q", "4KK", "18014398509481984K", "99999999999999999999"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_bytes("--bytes", text), UsageError);
  }
}

TEST_CASE("a range of sizes doubles") {
  CHECK(parse_byte_list("--bytes", "0,256..1K,7") == Sizes{0, 256, 512, 1024, 7});
  CHECK(parse_byte_list("--bytes", "0..5") == Sizes{0, 1, 2, 4, 5});
  CHECK_THROWS_AS(parse_byte_list("--bytes", "1M..8"), UsageError);
}

TEST_CASE("parameters are NAME=VALUE, each once") {
  CHECK(parse_parameters({"radix=4", "xs = [1, 2]"}) ==
        compiler::Parameters{{"radix", "4"}, {"xs", "[1, 2]"}});
  for (const char* text : {"radix", "radix=", "=4"}) CHECK_THROWS_AS(parse_parameters({text}), UsageError);
  CHECK_THROWS_AS(parse_parameters({"radix=2", "radix=3"}), UsageError);
}

TEST_CASE("a wrong choice or schedule is a usage error, with advice") {
  CHECK(parse_choice("--engine", "jit", {"interpreter", "jit"}) == 1);
  CHECK_THROWS_WITH_AS(parse_choice("--transport", "verb", {"shm", "verbs"}),
                       "--transport: `verb` is not one of shm, verbs; did you mean `verbs`?", UsageError);
  CHECK(find_schedule("allreduce/ring").name == "ring");
  CHECK_THROWS_AS(find_schedules("missing.tutti"), UsageError);
}

}  // namespace
}  // namespace tutti::cli
