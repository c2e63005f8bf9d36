#include "compiler/import/write.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "dsl/syntax.hpp"

namespace tutti::msccl {
namespace {

using Action = Transfer::Action;

constexpr std::size_t longest_name = 64;

/// The algorithm's name, as far as the language allows.
std::string identifier_for(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string word;
  for (const char c : name.substr(0, longest_name)) {
    if (is_letter(c) || is_digit(c)) {
      word += c;
    } else if (!word.empty() && word.back() != '_') {
      word += '_';
    }
  }
  if (word.ends_with('_')) word.pop_back();
  if (word.empty()) return "msccl";
  return is_digit(word[0]) || dsl::is_reserved(word) ? "msccl_" + word : word;
}

/// Such as "output[4..8] ++ spare[2]".
std::string view_of(const std::vector<Block>& blocks) {
  constexpr std::array names{"input", "output", "spare"};
  std::vector<std::string> runs;
  for (std::size_t start = 0, end = 1; start < blocks.size(); start = end++) {
    while (end < blocks.size() && blocks[end] == blocks[end - 1] + 1) ++end;
    const char* name = names.at(static_cast<std::size_t>(blocks[start].buffer));
    const int first = blocks[start].index;
    runs.push_back(end - start == 1 ? fmt::format("{}[{}]", name, first)
                                    : fmt::format("{}[{}..{}]", name, first, blocks[end - 1].index + 1));
  }
  return fmt::format("{}", fmt::join(runs, " ++ "));
}

std::string statement_for(const Transfer& transfer) {
  const std::string from = view_of(transfer.from);
  const std::string to = view_of(transfer.to);
  switch (transfer.action) {
    case Action::send: return fmt::format("send {} to {}", from, transfer.peer);
    case Action::receive: return fmt::format("recv {} from {}", to, transfer.peer);
    case Action::reduce_message: return fmt::format("reduce {} from {}", to, transfer.peer);
    case Action::copy: return fmt::format("copy {} to {}", from, to);
    case Action::reduce: return fmt::format("reduce {} into {}", from, to);
  }
  throw std::logic_error("there is no such action");
}

class Writer {
 public:
  explicit Writer(const Algorithm& algorithm) : algorithm_(algorithm) {}

  ScheduleText write(const std::vector<RankPart>& parts) {
    const dsl::KindTraits& kind = dsl::traits(algorithm_.kind);
    const Place& top = algorithm_.place;
    add(top, 0,
        fmt::format("# The MSCCL algorithm in {}, for {} ranks.",
                    printable(std::filesystem::path(top.file->name).filename().string()), algorithm_.size()));
    add(top, 0,
        fmt::format("{} The number after a transfer is the line of its step in that file.", written_mark));
    add(top, 0, fmt::format("{} {} {{", kind.name, identifier_for(algorithm_.name)));
    add(top, 1, fmt::format(R"(require size == {0}, "needs {0} ranks")", algorithm_.size()));
    if (kind.rooted) add(top, 1, fmt::format(R"(require root == {0}, "needs root {0}")", algorithm_.root));
    add(top, 1, fmt::format("pieces {}", algorithm_.pieces));
    for (int gpu = 0; gpu < algorithm_.size(); ++gpu) add_rank(gpu, parts[gpu]);
    add(top, 0, "}");
    return std::move(written_);
  }

 private:
  void add(const Place& origin, std::size_t depth, std::string_view line) {
    written_.text.append(2 * depth, ' ').append(line) += '\n';
    written_.origins.push_back(origin);
  }

  void add_rank(int gpu, const RankPart& part) {
    const Place& place = algorithm_.gpus[gpu].place;
    add(place, 1, fmt::format("if rank == {} {{", gpu));
    if (part.scratch_blocks != 0) add(place, 2, fmt::format("scratch spare[{}]", part.scratch_blocks));
    const auto in_one_step = [&](std::size_t first, std::size_t second) {
      if (second >= part.transfers.size()) return false;
      const Time& time = part.transfers[first].time;
      return time.is_message && time.round == part.transfers[second].time.round;
    };
    for (std::size_t start = 0, end = 1; start < part.transfers.size(); start = end++) {
      while (in_one_step(start, end)) ++end;
      const bool needs_step = end - start > 1;
      if (needs_step) add(place, 2, "step {");
      for (std::size_t i = start; i < end; ++i) {
        const Transfer& transfer = part.transfers[i];
        add(transfer.place, needs_step ? 3 : 2,
            fmt::format("{}  # {}", statement_for(transfer), transfer.place.line));
      }
      if (needs_step) add(place, 2, "}");
    }
    add(place, 1, "}");
  }

  const Algorithm& algorithm_;
  ScheduleText written_;
};

}  // namespace

ScheduleText write_schedule(const Algorithm& algorithm, const std::vector<RankPart>& parts) {
  return Writer(algorithm).write(parts);
}

}  // namespace tutti::msccl
