// The state of a call, and the operations that all three engines perform on it. Freestanding.
#pragma once

#include <tutti/port.hpp>
#include <tutti/types.hpp>

namespace tutti::engine {

enum class Opcode : std::uint8_t { send, receive, local, end };

/// How data from a source (a message, or local blocks) reaches its target.
enum class Form : std::uint8_t {
  empty,    ///< A signal or a wait.
  store,    ///< target = source
  before,   ///< target = source combined with other
  after,    ///< target = other combined with source
  several,  ///< A message of several parts, each with a form of its own.
};

inline constexpr std::uint8_t input_buffer = 0;
inline constexpr std::uint8_t output_buffer = 1;
inline constexpr std::uint8_t scratch_buffer = 2;

/// Bytes that are contiguous in every buffer involved. A send has only a source, a receive has none.
struct Part {
  std::int64_t target;
  std::int64_t source;
  std::int64_t other;
  std::uint64_t bytes;
  std::uint64_t elements;
  std::uint64_t position;  ///< Its offset in the message.
  std::uint8_t target_buffer;
  std::uint8_t source_buffer;
  std::uint8_t other_buffer;
  Form form;
  std::uint32_t unused;
};

/// What an operation needs in a call with long messages over verbs, where a peer may write to a target before
/// its step, and the device may read a source after its step.
struct Route {
  // These follow from the plan. All but `ordinal` are numbers of operations.
  std::uint32_t operation;
  std::uint32_t ordinal;    ///< Of a message, among the call's on its link and in its direction.
  std::uint32_t free_from;  ///< From this one on, no earlier operation uses the target.
  std::uint32_t
      overwrites_sends_before;  ///< The device must have done with the sources of all sends before it.
  bool overwritten_soon;  ///< A send's source is overwritten before its acknowledgement could have come.

  bool is_long;  ///< It is a long message over verbs.

  // These belong to the call in progress.
  bool lends;                  ///< The device reads the source itself, and not a copy.
  std::uint32_t last_request;  ///< The work request of the latest piece.
  std::uint64_t moved;         ///< Bytes that have been posted, or taken from the link.
};

/// The bindings of one operation. The JIT folds in each 8-byte word that is the same whenever a piece of code
/// runs, so fields that tend to change together share a word. There is no padding.
struct Operation {
  Port* port;
  std::uint64_t tag;  ///< The stamp, without the call's number.
  const Part* parts;
  Route* route;         ///< Null unless the program has long messages over verbs.
  std::uint32_t label;  ///< The node of the plan's shape that performs it.
  std::uint32_t part_count;
  Transport transport;
  bool more;      ///< The next operation is a short send on the same link.
  bool streamed;  ///< It opens a step with a long transfer.
  bool skipped;   ///< The two ranks have no data for each other in this call, and need no link.
  Sharing sharing;
  bool routed;   ///< It is a long message over verbs, or overwrites the source of an earlier one.
  bool chained;  ///< It opens a streamed step that compiled code performs if the call is persistent.
  std::uint8_t unused[6];
  std::uint64_t bytes;
  Part part;  ///< A copy of the first.
};

struct Reducer {
  Kernel kernel;
  void* context;
};

struct Call {
  std::byte* buffers[3];
  const Operation* next;  ///< Everything before it is done.
  const Operation* operations;
  std::uint64_t number;  ///< Shifted to its place in a stamp.
  Reducer reducer;
  std::uint32_t oldest_loan;  ///< The device has done with the sources of all operations before this one.
  bool unsettled;             ///< Some port is.
  bool persistent;
};

enum class Progress : std::uint8_t {
  done,
  waiting,    ///< `next` can't be performed yet.
  long_step,  ///< The step that `next` opens is for the streaming engine.
};

/// A compiled plan. It resumes at `next`, and never blocks.
using Advance = Progress (*)(Call&);

TUTTI_INLINE Progress pause_at(Call& call, const Operation* operation, Progress why) {
  call.next = operation;
  return why;
}

template <std::size_t Width>
TUTTI_INLINE void copy_ends(std::byte* to, const std::byte* from, std::size_t bytes) {
  __builtin_memcpy(to, from, Width);
  __builtin_memcpy(to + bytes - Width, from + bytes - Width, Width);
}

/// `memcpy` without the call for the commonest lengths. The pointers of an empty copy may be null.
TUTTI_INLINE void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes - 8 <= 8) {
    copy_ends<8>(to, from, bytes);
  } else if (bytes - 4 < 4) {
    copy_ends<4>(to, from, bytes);
  } else if (bytes != 0) {
    __builtin_memcpy(to, from, bytes);
  }
}

#ifdef TUTTI_JIT_BITCODE
/// The JIT replaces this with the call's reduction.
extern "C" void tutti_combine(void* out, const void* left, const void* right, std::size_t count,
                              const Reducer*);
#else
TUTTI_INLINE void tutti_combine(void* out, const void* left, const void* right, std::size_t count,
                                const Reducer* reducer) {
  reducer->kernel(out, left, right, count, reducer->context);
}
#endif

TUTTI_INLINE const std::byte* source_of(const Call& call, const Part& part) {
  return call.buffers[part.source_buffer] + part.source;
}

TUTTI_INLINE void apply(Call& call, const Part& part, Form form, const std::byte* source) {
  std::byte* target = call.buffers[part.target_buffer] + part.target;
  if (form == Form::store) {
    copy(target, source, part.bytes);
    return;
  }
  const std::byte* other = call.buffers[part.other_buffer] + part.other;
  const bool first = form == Form::before;
  tutti_combine(target, first ? source : other, first ? other : source, part.elements, &call.reducer);
}

TUTTI_INLINE void note_unsettled(Call& call, const Operation& operation) {
  if (operation.transport != Transport::shm) call.unsettled |= operation.port->unsettled;
}

TUTTI_INLINE void fill(const Call& call, const Operation& operation, Form form, std::byte* payload) {
  if (form == Form::several) {
    for (const Part* part = operation.parts; part != operation.parts + operation.part_count; ++part) {
      copy(payload + part->position, source_of(call, *part), part->bytes);
    }
  } else if (operation.bytes >= shm::least_filled_bytes && operation.transport == Transport::shm) {
    operation.port->shm.fill(*operation.port, payload, source_of(call, operation.part), operation.bytes);
  } else {
    copy(payload, source_of(call, operation.part), operation.bytes);
  }
}

/// Sends a short message, unless its link lacks credit.
TUTTI_INLINE bool send(Call& call, const Operation& operation, Form form) {
  if (operation.skipped) [[unlikely]]
    return true;
  Port& port = *operation.port;
  const Transport transport = operation.transport;
  const std::size_t bytes = form == Form::empty ? 0 : operation.bytes;
  const std::uint64_t stamp = operation.tag | call.number;
  const Room room = reserve(port, transport, bytes, operation.sharing);
  if (room.payload == nullptr) [[unlikely]]
    return false;
  if (form != Form::empty && !room.is_filled) fill(call, operation, form, room.payload);
  post(port, transport, stamp, bytes, operation.more);
  note_unsettled(call, operation);
  return true;
}

/// Stores or reduces a short message straight from its slot, if it has arrived.
TUTTI_INLINE bool receive(Call& call, const Operation& operation, Form form) {
  if (operation.skipped) [[unlikely]]
    return true;
  Port& port = *operation.port;
  const Transport transport = operation.transport;
  const std::size_t bytes = form == Form::empty ? 0 : operation.bytes;
  const std::byte* payload = arrival(port, transport, operation.tag | call.number, bytes);
  if (payload == nullptr) return false;
  if (form == Form::several) {
    for (const Part* part = operation.parts; part != operation.parts + operation.part_count; ++part) {
      apply(call, *part, part->form, payload + part->position);
    }
  } else if (form == Form::store && bytes >= shm::least_filled_bytes && transport == Transport::shm) {
    port.shm.drain(call.buffers[operation.part.target_buffer] + operation.part.target, payload, bytes);
  } else if (form != Form::empty) {
    apply(call, operation.part, form, payload);
  }
  release(port, transport, bytes);
  return true;
}

/// Copies or combines local blocks.
TUTTI_INLINE void local(Call& call, const Operation& operation, Form form) {
  apply(call, operation.part, form, source_of(call, operation.part));
}

}  // namespace tutti::engine
