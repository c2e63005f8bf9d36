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

void Arguments::read(const Call& call) {
  call_ = &call;
  kind_ = kind_of(call.kind);
  traits_ = &dsl::traits(kind_);
  root_ = traits_->rooted ? call.root : 0;
  if (root_ < 0 || root_ >= size_)
    refuse(fmt::format("root {} is not among the ranks 0 to {}", root_, size_ - 1));
  element_bytes_ = 1;
  for (Extent* extent : {&input_, &output_}) {
    extent->begin = extent->end = 0;
    extent->rows.clear();
    extent->rows_ascend = true;
  }
  if (traits_->output == dsl::Rows::none) return;
  check_operator();
  measure(input_, "input", traits_->input, call.input_rows, dsl::has_input(kind_, rank_, root_));
  measure(output_, "output", traits_->output, call.output_rows, dsl::has_result(kind_, rank_, root_));
}

void Arguments::refuse(std::string_view why) const {
  throw Error(Cause::argument, fmt::format("{} on rank {}: {}", traits_->name, rank_, why));
}

void Arguments::check_operator() {
  if (call_->type > Type::f64) refuse(fmt::format("there is no type {}", static_cast<int>(call_->type)));
  element_bytes_ = call_->element_bytes == 0 ? bytes_of(call_->type) : call_->element_bytes;
  if (!traits_->reduces || call_->user.kernel != nullptr) return;
  if (call_->op > last_op) refuse(fmt::format("there is no operator {}", static_cast<int>(call_->op)));
  if (makes_sense(call_->type, call_->op)) {
    element_bytes_ = element_bytes(call_->type, call_->op);
    if (call_->element_bytes == 0 || call_->element_bytes == element_bytes_) return;
  }
  refuse_operator();
}

void Arguments::refuse_operator() const {
  const std::string_view op = runtime::name_of(call_->op);
  const std::string_view type = runtime::name_of(call_->type);
  if (!makes_sense(call_->type, call_->op)) refuse(fmt::format("{} is for integers, not for {}", op, type));
  refuse(fmt::format("{} of {} takes {} of {} bytes, not elements of {}", op, type,
                     is_located(call_->op) ? "`Located` pairs" : "numbers", element_bytes_,
                     call_->element_bytes));
}

void Arguments::refuse_length(std::uint64_t elements) const {
  refuse(fmt::format("a count or offset of {} makes a buffer longer than the limit of {} bytes", elements,
                     compiler::Program::max_bytes));
}

std::int64_t Arguments::in_bytes(std::uint64_t elements, std::uint64_t rows) const {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(elements, element_bytes_, &bytes) ||
      __builtin_mul_overflow(bytes, rows, &bytes) || bytes > compiler::Program::max_bytes)
    refuse_length(elements);
  return static_cast<std::int64_t>(bytes);
}

void Arguments::measure(Extent& extent, const char* name, dsl::Rows shape, const Rows* rows,
                        bool used) const {
  const bool per_rank = shape == dsl::Rows::per_rank;
  if (rows != nullptr && !per_rank)
    refuse(fmt::format("its {} has no row for each rank, so it takes no counts", name));
  if (rows == nullptr && per_rank && is_uneven(*call_))
    refuse(fmt::format("the counts of its {} are missing", name));
  if (!used) return;
  if (rows != nullptr) return measure_uneven(extent, name, *rows);
  extent.end = in_bytes(call_->count, dsl::row_count(shape, size_));
}

void Arguments::measure_uneven(Extent& extent, const char* name, const Rows& rows) const {
  if (std::ssize(rows.counts) != size_ || (!rows.offsets.empty() && std::ssize(rows.offsets) != size_)) {
    refuse(fmt::format("its {} has {} counts and {} offsets for {} ranks", name, rows.counts.size(),
                       rows.offsets.size(), size_));
  }
  const bool both_per_rank = traits_->input == traits_->output;
  const std::size_t own = both_per_rank ? call_->input_rows->counts[rank_] : call_->count;
  if (rows.counts[rank_] != own)
    refuse(fmt::format("this rank's own row has {} elements in the {}, but {} in the other buffer",
                       rows.counts[rank_], name, own));
  extent.rows.reserve(rows.counts.size());
  std::uint64_t packed = 0;
  for (std::size_t r = 0; r < rows.counts.size(); ++r) {
    const auto bytes = static_cast<std::uint64_t>(in_bytes(rows.counts[r]));
    // The offset of an empty row may be anything.
    const std::int64_t offset = bytes == 0             ? 0
                                : rows.offsets.empty() ? std::int64_t(packed)
                                                       : rows.offsets[r];
    const auto magnitude = static_cast<std::uint64_t>(offset);
    const Row row{offset < 0 ? -in_bytes(-magnitude) : in_bytes(magnitude), bytes};
    extent.rows.push_back(row);
    static_cast<void>(in_bytes(packed += rows.counts[r]));
    if (bytes == 0) continue;
    const bool first = extent.bytes() == 0;
    if (!first && row.offset < extent.end) extent.rows_ascend = false;
    extent.begin = first ? row.offset : std::min(extent.begin, row.offset);
    extent.end = first ? end_of(row) : std::max(extent.end, end_of(row));
  }
}

std::optional<Overlap> Arguments::in_place(std::int64_t distance) const {
  const bool input_is_longer = traits_->input == dsl::Rows::per_rank;
  const Extent& longer = input_is_longer ? input_ : output_;
  for (const Overlap overlap : compiler::allowed_overlaps(kind_, rank_, root_, is_uneven(*call_))) {
    if (overlap == Overlap::at_start) {
      if (distance == 0 && input_.rows == output_.rows) return overlap;
      continue;
    }
    const std::int64_t own_row =
        longer.rows.empty() ? in_bytes(call_->count, rank_) : longer.rows[rank_].offset;
    if (distance == (input_is_longer ? own_row : -own_row)) return overlap;
  }
  return std::nullopt;
}

Arguments::Placing Arguments::placing() const {
  if (input_.bytes() != 0 && call_->input == nullptr) refuse("the input is null");
  if (output_.bytes() != 0 && call_->output == nullptr) refuse("the output is null");
  if (!output_.rows_ascend) {
    const auto meets_next = [](const Row& row, const Row& next) { return end_of(row) > next.offset; };
    const std::vector<Row> rows = filled_rows(output_, 0);
    if (std::ranges::adjacent_find(rows, meets_next) != rows.end()) refuse("rows of the output overlap");
  }
  Placing placing{.alike = {.needs_input = input_.bytes() != 0, .needs_output = output_.bytes() != 0}};
  if (input_.bytes() == 0 || output_.bytes() == 0) return placing;

  placing.alike.below_up_to = input_.begin - output_.end;
  placing.alike.above_from = input_.end - output_.begin;
  if (placing.alike.include(*call_)) return placing;

  const std::int64_t distance = distance_between_buffers(*call_);
  placing.alike.only_distance = distance;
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
  if (traits_->output == dsl::Rows::none) return query;
  const bool user = traits_->reduces && call_->user.kernel != nullptr;
  query.needs = {
      .ordered = user && !call_->user.commutative,
      .uniform = kind_ == dsl::Kind::allreduce && (user ? !call_->user.exact : is_floating(call_->type)),
      .uneven = is_uneven(*call_)};
  if (!query.needs.uneven) {
    query.bytes = in_bytes(call_->count);
  } else if (const std::vector<Row>* rows = shared_rows()) {
    query.bytes = total_of(*rows) / rows->size();
  } else {
    query.bytes.reset();
  }
  return query;
}

void Arguments::lay_out(compiler::Layout& layout, bool with_scratch) const {
  const bool has_data = traits_->output != dsl::Rows::none;
  const bool is_alltoallv = has_data && is_uneven(*call_) && traits_->input == traits_->output;
  layout.element_bytes = traits_->reduces ? element_bytes_ : 1;
  layout.count = !has_data || is_alltoallv ? 0 : traits_->reduces ? call_->count : in_bytes(call_->count);
  layout.skips_idle_peers = is_alltoallv;
  if (!has_data || !is_uneven(*call_)) {
    for (std::vector<Row>& rows : layout.rows) rows.clear();
    return;
  }
  layout.rows[engine::input_buffer] = input_.rows;
  layout.rows[engine::output_buffer] = output_.rows;
  if (const auto unit = static_cast<std::int64_t>(layout.element_bytes); unit != 1) {
    for (const std::uint8_t buffer : {engine::input_buffer, engine::output_buffer}) {
      for (Row& row : layout.rows[buffer]) row = {row.offset / unit, row.count / layout.element_bytes};
    }
  }
  std::vector<Row>& scratch = layout.rows[engine::scratch_buffer];
  if (!with_scratch) return scratch.clear();
  scratch = layout.rows[traits_->input == dsl::Rows::per_rank ? engine::input_buffer : engine::output_buffer];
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
}

compiler::Reduction Arguments::reduction() const {
  if (!traits_->reduces) return {};
  if (call_->user.kernel != nullptr) return {{call_->user.kernel, call_->user.context}};
  return runtime::built_in_reduction(call_->type, call_->op);
}

void Arguments::put_lengths(compiler::Signature& signature) const {
  signature.amount = 0;
  signature.rows.clear();
  if (traits_->output == dsl::Rows::none) return;
  if (!is_uneven(*call_)) {
    signature.amount = traits_->reduces ? call_->count : in_bytes(call_->count);
  } else if (const std::vector<Row>* rows = shared_rows()) {
    compiler::Hash lengths;
    for (const Row& row : *rows) {
      lengths.add(row.count);
      if (signature.rows.size() < compiler::Signature::most_rows_shown) signature.rows.push_back(row.count);
    }
    if (signature.rows.size() < rows->size()) signature.rows.push_back(total_of(*rows));
    signature.amount = lengths.value();
  }
}

std::string Arguments::wording() const {
  if (traits_->output == dsl::Rows::none) return {};
  std::string text = traits_->reduces ? "count {}" : "{} bytes";
  if (is_uneven(*call_)) text = shared_rows() != nullptr ? "uneven rows of {rows}" : "uneven rows";
  if (!traits_->reduces) return text;
  if (call_->user.kernel == nullptr)
    return fmt::format("{}, {}, {}", text, runtime::name_of(call_->type), runtime::name_of(call_->op));
  return fmt::format("{}, elements of {} bytes, a user's {}commutative operator", text, element_bytes_,
                     call_->user.commutative ? "" : "non-");
}

}  // namespace tutti::api
