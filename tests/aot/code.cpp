// Code compiled ahead of time: its shapes, the text that it carries, and its results in each regime.
#include <doctest/doctest.h>

#include "compiler/backends/cpp/cpp.hpp"
#include "compiler/backends/cpp/quote.hpp"
#include "compiler/backends/cpp/unit.hpp"
#include "compiler/catalog/catalog.hpp"
#include "runtime/aot/aot.hpp"
#include "runtime/call/call_program.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

using namespace tutti;
using namespace tutti::testing;
using namespace std::string_view_literals;

namespace {

compiler::Compilation compile_sizes(const dsl::Definition& definition, int lowest, int highest) {
  std::vector<compiler::Case> cases;
  for (int size = lowest; size <= highest; ++size) cases.push_back({size});
  return compiler::compile_ahead(definition, cases, {});
}

aot::Regime regime_of(const tutti_compiled& code, const compiler::Program& program) {
  for (const aot::Shape& shape : code.shapes) {
    for (const aot::Regime regime : {aot::Regime::any, aot::Regime::line, aot::Regime::word}) {
      if (shape.code[static_cast<std::size_t>(regime)] == program.code()) return regime;
    }
  }
  throw std::runtime_error("the program runs other code");
}

}  // namespace

TEST_CASE("text stays text") {
  CHECK(compiler::as_comment("  a \\ ") == R"(a \134)");
  CHECK(compiler::as_comment("a?\?/") == R"(a?\?/)");
  CHECK(compiler::as_comment("a\nb\r\xff.") == R"(a\012b\015\377.)");
  CHECK(compiler::as_literal("\"\\?\?\?=\0001\n\n"sv) == R"("\"\\?\?\?=\0001\n" "\n")");
  CHECK(compiler::as_literal("") == R"("")");
}

TEST_CASE("ranks that perform the same statements share a function, however many sizes are listed") {
  const dsl::Definition& definition = schedule("allreduce/recursive_doubling");
  CHECK(compile_sizes(definition, 8, 8).shapes.size() == 1);
  // Extras, their proxies, and the rest.
  CHECK(compile_sizes(definition, 2, 8).shapes.size() == 3);
  CHECK(compile_sizes(definition, 2, 64).shapes.size() == 3);
}

TEST_CASE("many shapes become one") {
  std::string text = "barrier by_bits {\n";
  for (const char* bit : {"1", "2", "4", "8", "16"})
    text += std::string("if rank & ") + bit + " == 0 { signal 0 }\n";
  const compiler::Compilation compilation =
      compile_sizes(dsl::load_text({"bits", text + "}"}, {}).at(0), 32, 32);
  REQUIRE(compilation.shapes.size() == 1);
  CHECK(compilation.shapes[0].nodes.size() == 5 + 1);
}

TEST_CASE("a plan's listing quotes its lines") {
  const auto plan = compiler::make_plan(schedule("allreduce/recursive_doubling"), {4}, 1, {});
  const std::string text = compiler::to_cpp(*plan);
  CHECK(text.find(": reduce output from rank ^ bit\n") != std::string::npos);
  CHECK(text.find("Form::before") != std::string::npos);
  CHECK(text.find("Form::after") != std::string::npos);
}

TEST_CASE("the code carries its schedule, the files that it uses and what was proved") {
  for (const std::string& name : case_names("good")) {
    CAPTURE(name);
    CHECK(api::definition_of(compiled(schedule(name))).fingerprint == schedule(name).fingerprint);
  }
  const tutti_compiled& ring = compiled(schedule("allreduce_ring"));
  CHECK((!ring.ordered && ring.uniform));
  CHECK(api::lists_size(ring, 17));
  CHECK_FALSE(api::lists_size(ring, 18));
  CHECK(api::fits_library(ring));
}

TEST_CASE("a plan that no function covers gets no code") {
  const dsl::Definition& definition = schedule("allreduce_ring");
  const auto program = api::make_program(*api::make_algorithm(definition), {3}, 0,
                                         {.kind = Kind::allreduce, .type = Type::i32, .count = 1});
  CHECK_FALSE(api::install_compiled(compiled(schedule("allreduce_recursive_doubling")), *program));
  CHECK(program->engine() == compiler::Engine::interpreter);
}

TEST_CASE("a call runs the leanest regime that fits it") {
  const dsl::Definition& definition = schedule("allreduce_recursive_doubling");
  for (const std::string transport : {"shm", "tcp"}) {
    expect_success({3, {{"TUTTI_TRANSPORT", transport}}}, [&](Communicator& group) {
      using enum aot::Regime;
      for (const auto& [count, regime] :
           {std::pair{0U, line}, {1, line}, {2, word}, {14, line}, {15, any}, {99'999, any}}) {
        TestCall call(group, definition, {.count = count, .engine = Engine::aot});
        CHECK(regime_of(compiled(definition), Internals::last_program(group)) ==
              (transport == "shm" ? regime : any));
        call.run();
      }
    });
  }
}

TEST_CASE("every case is right at the lengths where the regime changes") {
  expect_success({5, {{"TUTTI_TRANSPORT", "shm"}}}, [](Communicator& group) {
    for (const std::string& name : case_names("good")) {
      if (!applies(schedule(name), group)) continue;
      for (const std::uint64_t count : {1, 2, 10, 14, 15}) {
        for (const bool in_place : {false, true})
          TestCall(group, schedule(name),
                   {.count = count, .root = 3, .in_place = in_place, .engine = Engine::aot})
              .run();
      }
    }
  });
}
