// Each fault of a file is found, and at its own line. The files are exchange.xml with a change or two.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <array>
#include <fstream>
#include <sstream>

#include "compiler/import/import.hpp"

namespace tutti::testing {
namespace {

struct Change {
  int line;
  std::string from;
  std::string to;
};

std::string exchange_with(const std::vector<Change>& changes) {
  std::ifstream file(TUTTI_SOURCE_DIR "/tests/import/exchange.xml");
  std::string text;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    for (const Change& change : changes) {
      if (change.line == number) line.replace(line.find(change.from), change.from.size(), change.to);
    }
    text += line + '\n';
  }
  return text;
}

std::string verdict_on(const std::string& text, const msccl::Options& options = {}) {
  try {
    return msccl::import_xml({"x.xml", text}, options).name;
  } catch (const dsl::Error& error) {
    const dsl::Diagnostic& fault = error.diagnostic();
    return fmt::format("{} {}: {}", fault.remark.line, dsl::code_name(fault.code), fault.remark.message);
  }
}

void expect(const std::string& verdict, const std::string& text, const msccl::Options& options = {}) {
  const std::string found = verdict_on(text, options);
  CHECK_MESSAGE(found.starts_with(verdict), "expected \"", verdict, "\", got \"", found, "\"");
}

void expect_changed(const std::string& verdict, const std::vector<Change>& changes) {
  expect(verdict, exchange_with(changes));
}

/// An allgather on two GPUs. The second has `copy`, in line 7, for the chunk that it keeps.
std::string allgather_with(const std::string& copy) {
  const auto exchange = [](int peer) {
    return fmt::format(R"(<tb id="0" send="{0}" recv="{0}" chan="0">
<step s="0" type="s" srcbuf="i" srcoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
<step s="1" type="r" dstbuf="o" dstoff="{0}" cnt="1" depid="-1" deps="-1" hasdep="0"/></tb>)",
                       peer);
  };
  return fmt::format(
      R"(<algo name="kept" nchunksperloop="2" ngpus="2" coll="allgather" inplace="1" outofplace="1">
<gpu id="0" i_chunks="1" o_chunks="2" s_chunks="0"><copy i_off="0" o_off="0"/>
{}</gpu>
<gpu id="1" i_chunks="1" o_chunks="2" s_chunks="0">
{}
{}</gpu></algo>)",
      exchange(1), copy, exchange(0));
}

TEST_CASE("a copy outside the thread blocks, as the synthesizers write it") {
  expect("allgather/kept", allgather_with(R"(<copy i_off="0" o_off="1"/>)"));
  expect("6 wrong-result: no step writes o[1] of gpu 1", allgather_with(""));
  expect("7 range: `o_off` is `2`", allgather_with(R"(<copy i_off="0" o_off="2"/>)"));
  expect("7 syntax: a <copy> holds no elements", allgather_with(R"(<copy i_off="0" o_off="1"><tb/></copy>)"));
}

TEST_CASE("a step that is wrong by itself") {
  expect_changed("5 range: this step reaches i[2], which is out of bounds", {{5, "cnt=\"1", "cnt=\"2"}});
  expect_changed("8 range: this step reaches o[1]", {{8, "dstbuf=\"i", "dstbuf=\"o"}});
  expect_changed("5 range: `srcoff` is `-1`", {{5, "srcoff=\"1", "srcoff=\"-1"}});
  expect_changed("5 range: `cnt` is `99999999999`", {{5, "cnt=\"1", "cnt=\"99999999999"}});
  expect_changed("6 syntax: this <step> lacks the attribute `hasdep`", {{6, "hasdep", "has_dep"}});
  expect_changed("6 name: MSCCL loads steps of type `ra`", {{6, "\"r\"", "\"ra\""}});
  expect_changed("6 name: `recv` is no type of step", {{6, "\"r\"", "\"recv\""}});
  expect_changed("11 unmatched: this step sends", {{11, "\"re\"", "\"s\""}});
  expect_changed("7 range: this step waits for step 0 of tb 2", {{7, "depid=\"1", "depid=\"2"}});
  expect_changed("7 range: this step waits for step 1 of tb 1", {{7, "deps=\"0", "deps=\"1"}});
}

TEST_CASE("an algo, gpu or tb that is wrong by itself") {
  expect_changed("2 mismatch: `ngpus` is 3, but gpu 2 is missing", {{2, "ngpus=\"2", "ngpus=\"3"}});
  expect_changed("2 range: `ngpus` is `1000000`", {{2, "ngpus=\"2", "ngpus=\"1000000"}});
  expect_changed("2 limit: ", {{2, "nchunksperloop=\"2", "nchunksperloop=\"2000000"}});
  expect_changed("3 mismatch: `i_chunks` is 3", {{3, "i_chunks=\"2", "i_chunks=\"3"}});
  expect_changed("14 name: gpu 0 is defined twice", {{14, "id=\"1", "id=\"0"}});
  expect_changed("3 mismatch: this gpu has tb 2 but no tb 1", {{10, "id=\"1", "id=\"2"}});
  expect_changed("4 range: gpu 0 can't be its own peer", {{4, "send=\"1", "send=\"0"}});
  expect_changed("4 range: `chan` is `1`", {{4, "chan=\"0", "chan=\"1"}});
  expect_changed("11 type: this step reduces", {{2, "allreduce", "alltoall"}});
}

TEST_CASE("hangs") {
  expect_changed("7 deadlock: this step waits for step 0 of tb 1 for ever",
                 {{11, "hasdep=\"1", "hasdep=\"0"}});
  expect_changed("7 deadlock: steps wait for each other in a circle",
                 {{11, "deps=\"1", "deps=\"3"}, {8, "hasdep=\"0", "hasdep=\"1"}});
  expect_changed("8 unmatched: this step waits for ever", {{17, "rrcs", "rrc"}});
  expect_changed("7 unmatched: nothing receives this message", {{18, "\"r\"", "\"nop\""}});
  expect_changed("6 mismatch: this step receives with cnt=\"1\"", {{16, "cnt=\"1", "cnt=\"2"}});
  expect_changed("10 race: two thread blocks use one connection",
                 {{10, "send=\"-1", "send=\"1"}, {11, "\"re\"", "\"s\""}});
}

TEST_CASE("wrong data") {
  CHECK(verdict_on(exchange_with({{7, "depid=\"1", "depid=\"-1"}}))
            .find("race: this step and another use i[0] of gpu 0") != std::string::npos);
  expect_changed("11 uninitialized: this step reads s[1] of gpu 0",
                 {{3, "s_chunks=\"1", "s_chunks=\"2"}, {11, "srcoff=\"0", "srcoff=\"1"}});
  expect_changed("17 mismatch: this step combines chunk 0 of a rank's row with chunk 1",
                 {{17, "srcoff=\"1", "srcoff=\"0"}});
  expect_changed("18 wrong-result: o[1] of gpu 1 ends up with chunk 0", {{18, "dstoff=\"0", "dstoff=\"1"}});
  expect_changed("11 wrong-result: ", {{11, "\"re\"", "\"cpy\""}});
  expect_changed("3 wrong-result: no step writes o[0] of gpu 0, in a call with separate buffers",
                 {{2, "outofplace=\"0", "outofplace=\"1"}});
}

TEST_CASE("a chain of messages through another gpu orders two thread blocks") {
  // Tb 1 of gpu 0 receives the answer to what tb 0 sent from the same chunk, and waits for nothing else.
  const std::string xml = R"(<algo ngpus="2" coll="allreduce" nchunksperloop="1" inplace="1">
    <gpu id="0" i_chunks="1" o_chunks="0" s_chunks="0">
      <tb id="0" send="1" recv="-1" chan="0"><step s="0" type="s" srcbuf="i" srcoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/></tb>
      <tb id="1" send="-1" recv="1" chan="0"><step s="0" type="r" dstbuf="i" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/></tb>
    </gpu>
    <gpu id="1" i_chunks="1" o_chunks="0" s_chunks="0"><tb id="0" send="0" recv="0" chan="0">
      <step s="0" type="rrcs" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb></gpu></algo>)";
  expect("allreduce/msccl", xml);
}

/// An algorithm for two gpus with one thread block each. Their steps are words: a type, then offsets in `i`
/// and `o`.
std::string pair_algorithm(const char* collective, int chunks, bool in_place,
                           const std::array<const char*, 2>& steps) {
  std::string xml = fmt::format(R"(<algo ngpus="2" coll="{}" nchunksperloop="{}" inplace="{:d}">)",
                                collective, chunks, in_place);
  const bool long_input = chunks == 2 && std::string_view{collective}.ends_with("scatter");
  for (int gpu = 0; gpu < 2; ++gpu) {
    xml += fmt::format(
        R"(<gpu id="{0}" i_chunks="{2}" o_chunks="{3}" s_chunks="0"><tb id="0" send="{1}" recv="{1}" chan="0">)",
        gpu, 1 - gpu, long_input ? 2 : 1, long_input ? 1 : chunks);
    std::istringstream words(steps.at(gpu));
    for (std::string type, source, target; words >> type >> source >> target;) {
      xml += fmt::format(
          R"(<step s="0" type="{}" srcbuf="i" srcoff="{}" dstbuf="o" dstoff="{}" cnt="1" depid="-1" deps="-1" hasdep="0"/>)",
          type, source, target);
    }
    xml += "</tb></gpu>";
  }
  return xml + "</algo>";
}

TEST_CASE("every collective, in place and not") {
  for (const bool in_place : {false, true}) {
    expect("bcast/", pair_algorithm("broadcast", 1, in_place, {"r 0 0", "cpy 0 0 s 0 0"}), {.root = 1});
    expect("reduce/", pair_algorithm("reduce", 1, in_place, {"rrc 0 0", "s 0 0"}));
    expect("gather/", pair_algorithm("gather", 2, in_place, {"cpy 0 0 r 0 1", "s 0 0"}));
    expect("scatter/", pair_algorithm("scatter", 2, in_place, {"r 0 0", "cpy 1 0 s 0 0"}), {.root = 1});
    expect("allgather/",
           pair_algorithm("allgather", 2, in_place, {"cpy 0 0 s 0 0 r 0 1", "cpy 0 1 s 0 0 r 0 0"}));
    expect("reduce_scatter/",
           pair_algorithm("reduce_scatter", 2, in_place, {"s 1 0 rrc 0 0", "s 0 0 rrc 1 0"}));
  }
  expect("allgather/", pair_algorithm("allgather", 2, true, {"s 0 0 r 0 1", "s 0 0 r 0 0"}));
  expect("1 wrong-result: no step writes o[0]",
         pair_algorithm("allgather", 2, false, {"s 0 0 r 0 1", "s 0 0 r 0 0"}));
  expect("1 uninitialized: this step reads i[0] of gpu 1 before it holds anything, with --root 0",
         pair_algorithm("broadcast", 1, false, {"r 0 0", "cpy 0 0 s 0 0"}));
  expect("1 name: coll=\"custom\" does not say", pair_algorithm("custom", 1, false, {"rrc 0 0", "s 0 0"}));
  expect("reduce/", pair_algorithm("custom", 1, false, {"rrc 0 0", "s 0 0"}), {.kind = dsl::Kind::reduce});
}

TEST_CASE("what is not MSCCL's XML") {
  expect("1 syntax: this is not well-formed XML", "");
  expect("1 syntax: this is not well-formed XML", "{\"algo\": 1}");
  expect("2 syntax: this is not MSCCL's XML", "<?xml version=\"1.0\"?>\n<system version=\"1\"/>");
  expect("1 syntax: MSCCL's XML declares no entities", "<!DOCTYPE algo [<!ENTITY a \"aaaa\">]><algo/>");
  expect_changed("22 syntax: the file ends inside a <algo>", {{21, "</algo>", ""}});
  expect_changed("4 syntax: a <gpu> holds only <tb> and <copy> elements", {{4, "<tb", "<block"}});
  expect("0 limit: x.xml is longer than the limit of 64 MiB", std::string(msccl::max_file_bytes + 1, ' '));
}

TEST_CASE("names stay text, and encodings and line ends change nothing") {
  expect_changed("allreduce/two_halves", {});
  expect_changed("allreduce/msccl_step", {{2, "two halves", "step"}});
  expect_changed("allreduce/msccl_8_x", {{2, "two halves", "8 }&#10;&quot;x\u00E9"}});
  const std::string plain = exchange_with({});
  const std::string schedule = msccl::import_xml({"x.xml", plain}).text;
  std::string windows = "\xEF\xBB\xBF";
  std::string wide = "\xFF\xFE";
  for (const char c : plain) {
    windows += c == '\n' ? std::string{"\r\n"} : std::string{c};
    wide += {c, '\0'};
  }
  CHECK(msccl::import_xml({"x.xml", windows}).text == schedule);
  CHECK(msccl::import_xml({"x.xml", wide}).text == schedule);
  CHECK(msccl::import_xml({"a\n}b.xml", plain}).text.starts_with("# The MSCCL algorithm in a?}b.xml,"));
}

}  // namespace
}  // namespace tutti::testing
