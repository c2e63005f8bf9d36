// `switches()`, `sockets()`, `numa_nodes()` and `caches()`.
#include <stdexcept>

#include "tests/expand/support.hpp"

namespace tutti::test {
namespace {

using compiler::unknown_place;

Case placed(std::vector<int> hosts, compiler::Levels levels) {
  const auto size = static_cast<int>(hosts.size());
  return {.size = size, .hosts = std::move(hosts), .levels = std::move(levels)};
}

TEST_CASE("each level lists the current group's ranks, in order of their first") {
  const Case group = placed({0, 0, 0, 0, 1, 1, 2}, {.switches = {5, 5, 5, 5, 3, 3, 5},
                                                    .sockets = {1, 0, 1, 1, 1, 0, 1},
                                                    .numa_nodes = {2, 0, 3, 2, 2, 0, 2},
                                                    .caches = {7, 0, 6, 8, 7, 0, 7}});
  holds("assert switches() == [[0, 1, 2, 3, 6], [4, 5]]", group);
  holds("assert sockets() == [[0, 2, 3], [1], [4], [5], [6]]", group);
  holds("assert numa_nodes() == [[0, 3], [1], [2], [4], [5], [6]]", group);
  holds("assert caches() == [[r] for r in 0..size]", group);
  holds("among [4, 3, 1, 0] { assert sockets() == [[0], [1, 3], [2]] and switches() == [[0], [1, 2, 3]] }",
        group);
}

TEST_CASE("a level that is not known falls back on its neighbor") {
  holds("assert [switches(), sockets(), numa_nodes(), caches()] == [hosts for i in 0..4]", {3});
  holds("assert [switches(), sockets(), numa_nodes(), caches()] == [hosts for i in 0..4]",
        placed({0, 1, 0}, {}));
  holds("assert sockets() == hosts and caches() == numa_nodes() and len(caches()) == 2",
        placed({0, 0, 0}, {.numa_nodes = {0, 1, 1}}));
  holds("assert sockets() == [[0, 1, 2], [3], [4]]",
        placed({0, 0, 0, 1, 1}, {.sockets = {0, 1, unknown_place, 0, 1}}));
  holds("assert switches() == [[0, 3], [1], [2]]",
        placed({0, 1, 2, 3}, {.switches = {0, unknown_place, unknown_place, 0}}));
}

TEST_CASE("levels nest, whatever the machine says") {
  holds("assert caches() == [[0], [1]]", placed({0, 0}, {.numa_nodes = {0, 1}, .caches = {0, 0}}));
  holds("assert switches() == [[0, 1], [2]]", placed({0, 0, 1}, {.switches = {0, 1, 1}}));
  CHECK_THROWS_AS(steps("barrier a {}", placed({0, 0}, {.caches = {0}})), std::invalid_argument);
}

TEST_CASE("a schedule's own names win over the levels") {
  const std::string own =
      "fn sockets() = 1  pattern caches(p) { signal p }"
      "barrier a(switches = 1) { let numa_nodes = sockets()  caches(numa_nodes + switches) }";
  CHECK(steps(own, {3}) == "signal 2");
  CHECK_FALSE(load(own).reads_hosts);
}

TEST_CASE("a schedule is known to read levels, and a parameter's override may not") {
  const dsl::Definition deep = load("fn f() = len(caches())  barrier a(p = 0) { signal f() - 1 }");
  CHECK((deep.reads_hosts && deep.reads_levels));
  CHECK_FALSE(load("barrier a { signal host_index }").reads_levels);
  CHECK_THROWS_WITH(compiler::Expander(deep, {.parameters = {{"p", "len(sockets())"}}}),
                    doctest::Contains("but not `sockets()`"));
  fails("let x = @sockets(1)", Code::type, "takes 0 arguments");
}

}  // namespace
}  // namespace tutti::test
