#include "runtime/call/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/base/hash.hpp"
#include "compiler/pipeline.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::api {
namespace {

using compiler::Overlap;
using Row = compiler::Layout::Row;

constexpr std::size_t most_rows_shown = 16;

static_assert(static_cast<int>(Kind::alltoall) + 1 == dsl::kind_traits.size());

/// The extent's rows that hold anything, moved by `shift` and sorted.
std::vector<Row> filled_rows(const Extent& extent, std::int64_t shift) {
  std::vector<Row> rows = extent.rows.empty() ? std::vector<Row>{{0, extent.bytes()}} : extent.rows;
  std::erase_if(rows, [](const Row& row) { return row.count == 0; });
  for (Row& row : rows) row.offset += shift;
  std::ranges::sort(rows, {}, &Row::offset);
  return rows;
}

std::int64_t end_of(const Row& row) { return row.offset + static_cast<std::int64_t>(row.count); }

/// Both lists are sorted.
bool any_meet(const std::vector<Row>& left, const std::vector<Row>& right) {
  auto other = right.begin();
  for (const Row& row : left) {
    while (other != right.end() && end_of(*other) <= row.offset) ++other;
    if (other != right.end() && other->offset < end_of(row)) return true;
  }
  return false;
}

std::uint64_t total_of(const std::vector<Row>& rows) {
  std::uint64_t total = 0;
  for (const Row& row : rows) total += row.count;
  return total;
}

}  // namespace

dsl::Kind kind_of(Kind kind) {
  if (!kinds::is_kind(kind))
    throw Error(Cause::argument, fmt::format("there is no kind {}", static_cast<int>(kind)));
  return kind;
}

Arguments::Arguments(const Call& call, int rank, int size)
    : call_(call),
      kind_(kind_of(call.kind)),
      traits_(dsl::traits(kind_)),
      rank_(rank),
      size_(size),
      root_(traits_.rooted ? call.root : 0) {
  if (root_ < 0 || root_ >= size)
    refuse(fmt::format("root {} is not among the ranks 0 to {}", root_, size - 1));
  if (traits_.output == dsl::Rows::none) return;
  check_operator();
  input_ = extent_of("input", traits_.input, call.input_rows, dsl::has_input(kind_, rank, root_));
  output_ = extent_of("output", traits_.output, call.output_rows, dsl::has_result(kind_, rank, root_));
}

void Arguments::refuse(std::string_view why) const {
  throw Error(Cause::argument, fmt::format("{} on rank {}: {}", traits_.name, rank_, why));
}

void Arguments::check_operator() {
  if (call_.type > Type::f64) refuse(fmt::format("there is no type {}", static_cast<int>(call_.type)));
  element_bytes_ = call_.element_bytes == 0 ? bytes_of(call_.type) : call_.element_bytes;
  if (!traits_.reduces || call_.user.kernel != nullptr) return;
  if (call_.op > last_op) refuse(fmt::format("there is no operator {}", static_cast<int>(call_.op)));
  const std::string_view op = runtime::name_of(call_.op);
  const std::string_view type = runtime::name_of(call_.type);
  if (!makes_sense(call_.type, call_.op)) refuse(fmt::format("{} is for integers, not for {}", op, type));
  element_bytes_ = element_bytes(call_.type, call_.op);
  if (call_.element_bytes != 0 && call_.element_bytes != element_bytes_) {
    refuse(fmt::format("{} of {} takes {} of {} bytes, not elements of {}", op, type,
                       is_located(call_.op) ? "`Located` pairs" : "numbers", element_bytes_,
                       call_.element_bytes));
  }
}

std::int64_t Arguments::in_bytes(std::uint64_t elements, std::uint64_t rows) const {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(elements, element_bytes_, &bytes) ||
      __builtin_mul_overflow(bytes, rows, &bytes) || bytes > compiler::Program::max_bytes) {
    refuse(fmt::format("a count or offset of {} makes a buffer longer than the limit of {} bytes", elements,
                       compiler::Program::max_bytes));
  }
  return static_cast<std::int64_t>(bytes);
}

Extent Arguments::extent_of(const char* name, dsl::Rows shape, const Rows* rows, bool used) const {
  const bool per_rank = shape == dsl::Rows::per_rank;
  if (rows != nullptr && !per_rank)
    refuse(fmt::format("its {} has no row for each rank, so it takes no counts", name));
  if (rows == nullptr && per_rank && is_uneven(call_))
    refuse(fmt::format("the counts of its {} are missing", name));
  if (!used) return {};
  if (rows != nullptr) return uneven_extent(name, *rows);
  return {0, in_bytes(call_.count, dsl::row_count(shape, size_))};
}

Extent Arguments::uneven_extent(const char* name, const Rows& rows) const {
  if (std::ssize(rows.counts) != size_ || (!rows.offsets.empty() && std::ssize(rows.offsets) != size_)) {
    refuse(fmt::format("its {} has {} counts and {} offsets for {} ranks", name, rows.counts.size(),
                       rows.offsets.size(), size_));
  }
  const bool both_per_rank = traits_.input == traits_.output;
  const std::size_t own = both_per_rank ? call_.input_rows->counts[rank_] : call_.count;
  if (rows.counts[rank_] != own)
    refuse(fmt::format("this rank's own row has {} elements in the {}, but {} in the other buffer",
                       rows.counts[rank_], name, own));
  Extent extent;
  extent.rows.reserve(rows.counts.size());
  std::uint64_t packed = 0;
  for (std::size_t r = 0; r < rows.counts.size(); ++r) {
    const auto bytes = static_cast<std::uint64_t>(in_bytes(rows.counts[r]));
    // The offset of an empty row may be anything.
    const std::int64_t offset = bytes == 0             ? 0
                                : rows.offsets.empty() ? std::int64_t(packed)
                                                       : rows.offsets[r];
    const auto magnitude = static_cast<std::uint64_t>(offset);
    const Row& row =
        extent.rows.emplace_back(Row{offset < 0 ? -in_bytes(-magnitude) : in_bytes(magnitude), bytes});
    static_cast<void>(in_bytes(packed += rows.counts[r]));
    if (bytes == 0) continue;
    const bool first = extent.bytes() == 0;
    extent.begin = first ? row.offset : std::min(extent.begin, row.offset);
    extent.end = first ? end_of(row) : std::max(extent.end, end_of(row));
  }
  return extent;
}

std::optional<Overlap> Arguments::in_place(std::int64_t distance) const {
  const bool input_is_longer = traits_.input == dsl::Rows::per_rank;
  const Extent& longer = input_is_longer ? input_ : output_;
  for (const Overlap overlap : compiler::allowed_overlaps(kind_, rank_, root_, is_uneven(call_))) {
    if (overlap == Overlap::at_start) {
      if (distance == 0 && input_.rows == output_.rows) return overlap;
      continue;
    }
    const std::int64_t own_row =
        longer.rows.empty() ? in_bytes(call_.count, rank_) : longer.rows[rank_].offset;
    if (distance == (input_is_longer ? own_row : -own_row)) return overlap;
  }
  return std::nullopt;
}

Arguments::Placing Arguments::placing() const {
  if (input_.bytes() != 0 && call_.input == nullptr) refuse("the input is null");
  if (output_.bytes() != 0 && call_.output == nullptr) refuse("the output is null");
  if (!output_.rows.empty()) {
    const auto meets_next = [](const Row& row, const Row& next) { return end_of(row) > next.offset; };
    const std::vector<Row> rows = filled_rows(output_, 0);
    if (std::ranges::adjacent_find(rows, meets_next) != rows.end()) refuse("rows of the output overlap");
  }
  Placing placing{.alike = {.least_input = input_.bytes() != 0, .least_output = output_.bytes() != 0}};
  if (input_.bytes() == 0 || output_.bytes() == 0) return placing;

  placing.alike.least_distance = static_cast<std::uintptr_t>(input_.end - output_.begin);
  placing.alike.leeway = -(input_.bytes() + output_.bytes());
  if (placing.alike.include(call_)) return placing;

  placing.alike.least_distance = distance_between_buffers(call_);
  placing.alike.leeway = 0;
  const auto distance = static_cast<std::int64_t>(placing.alike.least_distance);
  if (const std::optional<Overlap> overlap = in_place(distance)) {
    placing.overlap = *overlap;
  } else if (any_meet(filled_rows(input_, 0), filled_rows(output_, distance))) {
    refuse("the input and the output overlap, and not as those of an in-place call do");
  }
  return placing;
}

void Arguments::check_lengths(std::size_t input, std::size_t output) const {
  const auto check = [&](const char* name, const Extent& extent, std::size_t elements, bool used) {
    const auto needed = static_cast<std::size_t>(extent.end) / element_bytes_;
    if (extent.begin < 0) refuse(fmt::format("a row of the {} starts before its buffer", name));
    if (!used || elements == needed || (elements > needed && !extent.rows.empty())) return;
    refuse(fmt::format("the {} has {} elements, but this call on {} ranks needs {}", name, elements, size_,
                       needed));
  };
  check("input", input_, input, dsl::has_input(kind_, rank_, root_));
  check("output", output_, output, dsl::has_result(kind_, rank_, root_));
}

const std::vector<Row>* Arguments::shared_rows() const {
  if (kind_ == dsl::Kind::allgather) return &output_.rows;
  return kind_ == dsl::Kind::reduce_scatter ? &input_.rows : nullptr;
}

Query Arguments::query() const {
  Query query{.kind = kind_, .root = root_, .bytes = 0};
  if (traits_.output == dsl::Rows::none) return query;
  const bool user = traits_.reduces && call_.user.kernel != nullptr;
  query.needs = {
      .ordered = user && !call_.user.commutative,
      .uniform = kind_ == dsl::Kind::allreduce && (user ? !call_.user.exact : is_floating(call_.type)),
      .uneven = is_uneven(call_)};
  if (!query.needs.uneven) {
    query.bytes = in_bytes(call_.count);
  } else if (const std::vector<Row>* rows = shared_rows()) {
    query.bytes = total_of(*rows) / rows->size();
  } else {
    query.bytes.reset();
  }
  return query;
}

compiler::Layout Arguments::layout() const {
  if (traits_.output == dsl::Rows::none) return {};
  const auto unit = static_cast<std::int64_t>(traits_.reduces ? element_bytes_ : 1);
  const bool has_count = !is_uneven(call_) || traits_.input != traits_.output;
  compiler::Layout layout{.element_bytes = static_cast<std::size_t>(unit),
                          .count = has_count ? static_cast<std::uint64_t>(in_bytes(call_.count) / unit) : 0,
                          .rows = {input_.rows, output_.rows}};
  if (!is_uneven(call_)) return layout;
  for (std::vector<Row>& rows : layout.rows) {
    for (Row& row : rows) row = {row.offset / unit, row.count / static_cast<std::uint64_t>(unit)};
  }
  std::vector<Row>& scratch = layout.rows[engine::scratch_buffer];
  scratch = layout.rows[traits_.input == dsl::Rows::per_rank ? engine::input_buffer : engine::output_buffer];
  if (scratch.empty()) {
    // Away from the root, a rank knows only its own row, and the verifier has shown that it needs no other.
    scratch.resize(static_cast<std::size_t>(size_));
    scratch[rank_].count = layout.count;
  }
  std::int64_t end = 0;
  for (Row& row : scratch) {
    row.offset = end;
    end = end_of(row);
  }
  return layout;
}

compiler::Reduction Arguments::reduction() const {
  if (!traits_.reduces) return {};
  if (call_.user.kernel != nullptr) return {{call_.user.kernel, call_.user.context}};
  return runtime::built_in_reduction(call_.type, call_.op);
}

std::string Arguments::text() const {
  if (traits_.output == dsl::Rows::none) return {};
  std::string text = "uneven rows";
  if (!is_uneven(call_)) {
    text = traits_.reduces ? fmt::format("count {}", call_.count)
                           : fmt::format("{} bytes", in_bytes(call_.count));
  } else if (const std::vector<Row>* rows = shared_rows()) {
    compiler::Hash lengths;
    for (const Row& row : *rows) lengths.add(row.count);
    for (std::size_t r = 0; r < std::min(rows->size(), most_rows_shown); ++r)
      text += fmt::format("{}{}", r == 0 ? " of " : "+", (*rows)[r].count);
    text += rows->size() <= most_rows_shown
                ? " bytes"
                : fmt::format("+... = {} bytes, lengths {:08x}", total_of(*rows), lengths.value() >> 32);
  }
  if (!traits_.reduces) return text;
  if (call_.user.kernel == nullptr)
    return fmt::format("{}, {}, {}", text, runtime::name_of(call_.type), runtime::name_of(call_.op));
  return fmt::format("{}, elements of {} bytes, a user's {}commutative operator", text, element_bytes_,
                     call_.user.commutative ? "" : "non-");
}

}  // namespace tutti::api
