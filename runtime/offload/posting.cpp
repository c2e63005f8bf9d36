// No address or key is exchanged. The key of an inbox is a hash of all that its two ends must agree on, so a
// message for another call, or of another length, finds no memory to land in.
#include "runtime/offload/posting.hpp"

#include <algorithm>
#include <limits>
#include <tutti/operators.hpp>

#include "compiler/base/hash.hpp"

namespace tutti::runtime::offload {
namespace {

using Action = TaskList::Action;

/// The length of the operands with which NaNs are mended.
constexpr std::size_t nan_bytes = 4096;
/// A workspace begins with room for the results of swaps, and for signals. Nobody reads it.
constexpr std::size_t ignored_bytes = nan_bytes;
/// `sockets` counts in an int.
constexpr std::uint64_t highest_count = std::numeric_limits<std::int32_t>::max();

constexpr std::byte signal{};

template <class Bits>
const void* nans(Type type, bool negative) {
  const auto filled = [](Bits bits) {
    std::array<Bits, nan_bytes / sizeof(Bits)> all;
    all.fill(bits);
    return all;
  };
  static const auto positives = filled(lanes::nan_bits(type));
  static const auto negatives = filled(lanes::nan_bits(type) | Bits{1} << (8 * sizeof(Bits) - 1));
  return (negative ? negatives : positives).data();
}

const void* nans_of(Type type, bool negative) {
  return type == Type::f32 ? nans<std::uint32_t>(type, negative) : nans<std::uint64_t>(type, negative);
}

Type signed_bits_of(Type type) { return type == Type::f32 ? Type::i32 : Type::i64; }
Type unsigned_bits_of(Type type) { return type == Type::f32 ? Type::u32 : Type::u64; }

std::uint64_t staging_offset(const TaskList& list) {
  return ignored_bytes + (list.scratch_bytes + 63) / 64 * 64;
}

class Posting {
 public:
  Posting(Station& station, const Members& members, const Call& call)
      : station_(station),
        members_(members),
        call_(call),
        list_(*call.program.tasks()),
        stamp_(compiler::Hash{}.add(station.group).add(call.number).add(call.program.signature().hash())),
        // Only an in-place list writes to `input`, and then it is the caller's output too.
        buffers_{static_cast<std::byte*>(const_cast<void*>(call.input)), static_cast<std::byte*>(call.output),
                 call.workspace + ignored_bytes, call.workspace + staging_offset(list_)} {}

  std::vector<Station::Tally> run() {
    take_counters();
    station_.port->begin_batch(list_.tasks.size());
    expose_inboxes();
    expose_targets();
    // Nothing can start before the first wave, so the call has no effect until the provider has all the rest.
    for (const bool first_wave : {false, true}) {
      for (const TaskList::Task& task : list_.tasks) {
        if ((task.trigger == TaskList::progress && task.threshold == 0) == first_wave)
          station_.port->defer(work_for(task));
      }
    }
    return std::move(starts_);
  }

 private:
  [[nodiscard]] Station::Link& link(std::uint32_t index) const {
    return station_.links.at(members_.contact(list_.peers[index]).id);
  }
  [[nodiscard]] std::byte* address_of(TaskList::Place place) const {
    return buffers_[place.buffer] + place.offset;
  }
  [[nodiscard]] std::uint64_t buffer_key(std::uint8_t buffer) const {
    return compiler::Hash{stamp_}.add(buffer).value();
  }
  [[nodiscard]] std::uint64_t inbox_key(int sender, std::uint32_t message, std::uint64_t bytes) const {
    return compiler::Hash{stamp_}.add(sender).add(message).add(bytes).value();
  }

  void take_counters() {
    for (std::uint32_t counter = 0; counter < list_.totals.size(); ++counter) {
      Station::Tally* tally = &station_.progress;
      if (counter != TaskList::progress) {
        const std::uint32_t index = TaskList::link_of(counter);
        tally = counter == TaskList::turn(index) ? &link(index).turn : &link(index).arrivals;
      }
      starts_.push_back(*tally);
      tally->end += list_.totals[counter];
      if (tally->end > highest_count)
        throw Error(Cause::resource,
                    "this communicator's offload counters have reached 2^31; go on with a new one");
    }
  }

  /// A message with no data is a write of one byte.
  void expose_inboxes() {
    for (const TaskList::Inbox& inbox : list_.inboxes) {
      station_.port->expose(inbox.bytes == 0 ? call_.workspace : address_of(inbox.place),
                            std::max<std::uint64_t>(inbox.bytes, 1),
                            inbox_key(list_.peers[inbox.link], inbox.message, inbox.bytes),
                            link(inbox.link).arrivals.counter);
    }
  }

  /// Of each buffer, the stretch that local tasks write.
  void expose_targets() {
    std::array<std::int64_t, 4> ends{};
    begins_.fill(std::numeric_limits<std::int64_t>::max());
    ends.fill(std::numeric_limits<std::int64_t>::min());
    for (const TaskList::Task& task : list_.tasks) {
      if (!task.is_local()) continue;
      const auto [buffer, offset] = task.target;
      begins_[buffer] = std::min(begins_[buffer], offset);
      ends[buffer] = std::max(ends[buffer], offset + static_cast<std::int64_t>(task.bytes));
    }
    for (std::uint8_t buffer = 0; buffer <= compiler::staging_buffer; ++buffer) {
      if (begins_[buffer] < ends[buffer])
        station_.port->expose(address_of({buffer, begins_[buffer]}), ends[buffer] - begins_[buffer],
                              buffer_key(buffer), {});
    }
  }

  [[nodiscard]] Work work_for(const TaskList::Task& task) const {
    Work work{.trigger = starts_[task.trigger].counter,
              .threshold = starts_[task.trigger].end + task.threshold,
              .advances = starts_[task.advances].counter};
    if (task.action != Action::add)
      task.is_local() ? describe_local(task, work) : describe_message(task, work);
    return work;
  }

  void describe_message(const TaskList::Task& task, Work& work) const {
    work.kind = Work::Kind::write;
    work.rank = list_.peers[task.link];
    work.to = *link(task.link).address;
    work.key = task.action == Action::grant ? station_.grant_key(members_.contact(members_.rank).id)
                                            : inbox_key(members_.rank, task.message, task.bytes);
    work.source = task.bytes == 0 ? &signal : address_of(task.source);
    work.bytes = std::max<std::uint64_t>(task.bytes, 1);
  }

  void describe_local(const TaskList::Task& task, Work& work) const {
    work.kind = task.action == Action::copy ? Work::Kind::write : Work::Kind::atomic;
    work.rank = members_.rank;
    work.to = station_.own_address;
    work.key = buffer_key(task.target.buffer);
    work.offset = task.target.offset - begins_[task.target.buffer];
    work.bytes = task.bytes;
    if (task.action == Action::copy || task.action == Action::reduce) work.source = address_of(task.source);
    if (task.action == Action::copy) return;
    const auto [type, op] = call_.program.reduction().built_in.value();
    work.type = type;
    work.op = op;
    if (task.action == Action::reduce) return;
    work.type = task.action == Action::clear_positive_nans ? signed_bits_of(type) : unsigned_bits_of(type);
    work.op = Op::min;
    work.source = nans_of(type, task.action == Action::clear_negative_nans);
    if (task.action != Action::negate_nans) return;
    work.kind = Work::Kind::swap;
    work.compare = nans_of(type, true);
    work.result = call_.workspace;
  }

  Station& station_;
  const Members& members_;
  const Call& call_;
  const TaskList& list_;
  compiler::Hash stamp_;
  std::array<std::byte*, 4> buffers_;
  std::array<std::int64_t, 4> begins_{};  ///< Of the stretches that are exposed for local tasks.
  std::vector<Station::Tally> starts_;
};

}  // namespace

std::uint64_t atomic_elements(const Abilities& abilities, Type type, Op op) {
  const auto atomic = [&](Type of, Op by) {
    return abilities.atomic[static_cast<int>(of)][static_cast<int>(by)];
  };
  if (!is_floating(type)) return atomic(type, op);
  return std::min(
      {atomic(type, op), atomic(signed_bits_of(type), Op::min), atomic(unsigned_bits_of(type), Op::min),
       abilities.swap[static_cast<int>(unsigned_bits_of(type))], std::uint64_t{nan_bytes / bytes_of(type)}});
}

std::uint64_t workspace_bytes(const TaskList& list) { return staging_offset(list) + list.staging_bytes; }

std::vector<Station::Tally> post_call(Station& station, const Members& members, const Call& call) {
  return Posting(station, members, call).run();
}

}  // namespace tutti::runtime::offload
