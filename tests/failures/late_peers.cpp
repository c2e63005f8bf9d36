// What a process tells a peer whose control connection opens only after a failure.
#include <doctest/doctest.h>

#include "runtime/control/control.hpp"
#include "runtime/transport/shm/neighbors.hpp"
#include "tests/support/failures.hpp"

namespace tutti::testing {
namespace {

constexpr std::uint64_t group = 1;

/// The control of one of the group's two processes.
struct Member {
  runtime::Contact contact{.id = runtime::random_word() | 1, .secret = {1, 2}};
  runtime::Neighbors neighbors{contact.id, 0};
  runtime::Control control{contact, neighbors.own_doorbell(), neighbors};

  Member() { control.join(group, group, 2); }
};

TEST_CASE("a peer that connects after a failure hears of it without asking") {
  Member failed;
  Member late;
  failed.control.announce_failure(group, Error(Cause::resource, "no memory"));
  failed.control.announce_failure(group + 1, Error(Cause::peer, "a later failure, of another group"));

  SUBCASE("the peer dials") { late.control.watch(failed.contact); }
  SUBCASE("the peer is dialed") { failed.control.watch(late.contact); }
  await([&] { return late.control.failure_of(group).has_value(); });
  CHECK(std::string{late.control.failure_of(group)->what()} == "no memory");
}

}  // namespace
}  // namespace tutti::testing
