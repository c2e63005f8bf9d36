// A program: a plan bound to the lengths, the reduction and the links of one kind of call.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/plan/signature.hpp"

namespace tutti::compiler {

/// Where blocks lie in their buffers. Counts and offsets are in elements.
struct Layout {
  struct Row {
    std::int64_t offset = 0;
    std::uint64_t count = 0;
    bool operator==(const Row&) const = default;
  };

  std::size_t element_bytes = 1;  ///< 1 in a collective that does not reduce.
  std::uint64_t count = 0;        ///< In each row, where `rows` does not say.
  /// For a plan lowered as uneven: the rows of input, output and scratch. Those of scratch are packed from
  /// offset 0, and repeat.
  std::array<std::vector<Row>, 3> rows;
  /// Two ranks whose messages to each other are all empty send none of them, and need no link. Each of the
  /// two knows that by itself.
  bool skips_idle_peers = false;
};

/// Divides each of `count` elements in place.
using Divider = void (*)(void* data, std::size_t count, std::uint32_t divisor);

struct Reduction {
  engine::Reducer reducer{};
  /// Lets the JIT inline a built-in operator.
  std::optional<std::pair<Type, Op>> built_in;
  /// For an average: what divides the finished sum by the plan's `operands`.
  Divider divider = nullptr;
};

/// What a program needs to know of a link.
struct LinkBinding {
  engine::Port* port = nullptr;
  Transport transport = Transport::shm;
  std::size_t short_bytes = 0;  ///< The longest message that the short protocol takes.
};

enum class Engine : std::uint8_t { interpreter, jit, aot };
std::string_view name_of(Engine engine);

struct TaskList;

/// It belongs to the one group that runs it, and must outlive its calls.
class Program {
 public:
  /// Throws if a buffer would be longer than `max_bytes`.
  Program(std::shared_ptr<const Plan> plan, const Layout& layout, Reduction reduction, Signature signature);

  static constexpr std::uint64_t max_bytes = std::uint64_t{1} << 60;

  /// Makes it the program for other lengths of the same elements, with no allocation. It must not be running,
  /// nor have code from the JIT, which folds lengths in. It is then no longer attached.
  void rebind(const Layout& layout, const Signature& signature);

  /// The rows of an alltoallv's buffer, in elements. No product of them may come near `max_bytes`.
  struct RowArrays {
    const std::size_t* counts;
    const std::ptrdiff_t* offsets;
  };
  /// A quicker `rebind` that leaves it attached, for an alltoallv that sends each row straight to its rank.
  /// False unless that is its plan, all messages were and are short, and the same peers are idle. It must
  /// then be bound anew.
  bool move_rows(RowArrays input, RowArrays output, std::size_t element_bytes);
  void set_reducer(engine::Reducer reducer) { reduction_.reducer = reducer; }

  /// Those of the plan's peers that it needs links to, in the plan's order.
  [[nodiscard]] const std::vector<int>& peers() const {
    return skips_idle_peers_ ? active_peers_ : plan_->peers;
  }
  [[nodiscard]] bool skips_idle_peers() const { return skips_idle_peers_; }

  /// Binds a link to each of the plan's peers, which settles which messages are short. Those of skipped peers
  /// are ignored.
  void attach(std::span<const LinkBinding> links);
  [[nodiscard]] bool attached() const { return attached_.load(std::memory_order_acquire); }

  /// Gives a smaller length to a receive that stores one part, on a link with these `short_bytes`. Only the
  /// streaming engine heeds it, so it is for one stalled call, which must end with `restore_receives`.
  void shorten_receive(std::size_t operation, std::uint64_t bytes, std::size_t short_bytes);
  void restore_receives() {
    if (!shortened_.empty()) [[unlikely]]
      restore_shortened_receives();
  }

  /// Runs `hook` whenever the program has been attached, before any call: now, if it is.
  void when_attached(std::function<void(Program&)> hook);

  /// For code that was made for another shape than the plan's: the label there of each label here.
  void relabel(std::span<const std::uint32_t> labels);

  /// Calls that start from now on run `advance`. Any thread may do this, once.
  void install(engine::Advance advance, Engine source);
  [[nodiscard]] engine::Advance code() const { return code_.load(std::memory_order_acquire); }
  [[nodiscard]] Engine engine() const { return code() == nullptr ? Engine::interpreter : engine_; }

  /// A program with a task list is run by a network card, and is never attached. Set it anew after `rebind`.
  void set_tasks(std::shared_ptr<const TaskList> tasks) { tasks_ = std::move(tasks); }
  [[nodiscard]] const TaskList* tasks() const { return tasks_.get(); }

  [[nodiscard]] const Plan& plan() const { return *plan_; }
  [[nodiscard]] const Reduction& reduction() const { return reduction_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }

  /// How many elements of the output are left to divide when the last step is done; 0 unless it is an
  /// average.
  [[nodiscard]] std::uint64_t elements_to_divide() const { return elements_to_divide_; }

  /// One for each of the plan's, and then the end.
  [[nodiscard]] const std::vector<engine::Operation>& operations() const { return operations_; }
  /// A copy of them in which no receive is shortened, for a thread that compiles while calls run.
  [[nodiscard]] std::vector<engine::Operation> planned_operations() const;

  /// What the streaming engine needs to know of an operation besides.
  struct Streaming {
    bool is_long = false;
    std::uint64_t spill = 0;  ///< Where in scratch an arrival waits that can't be applied yet.
  };
  [[nodiscard]] const Streaming& streaming(std::size_t operation) const { return streaming_[operation]; }

  /// Including the room for arrivals that can't be applied yet.
  [[nodiscard]] std::uint64_t scratch_bytes() const { return scratch_bytes_; }
  [[nodiscard]] std::size_t widest_step() const { return widest_step_; }
  [[nodiscard]] bool has_long_step() const { return has_long_step_; }
  /// Whether it has long messages over verbs, and so each operation has a route.
  [[nodiscard]] bool has_routes() const { return has_routes_; }

 private:
  /// Sends of one step that have the same source.
  struct Twins {
    std::vector<std::uint32_t> sends;
    std::uint16_t place_in_step;
  };

  /// An operation that moves one whole row, as it concerns `move_rows`.
  struct RowMove {
    std::uint32_t row;
    Opcode opcode;
    std::uint64_t short_bytes;
  };

  /// A receive as it was before it was shortened.
  struct Shortened {
    std::size_t index;
    engine::Operation operation;
    bool is_long;
  };

  void restore_shortened_receives();
  void set_receive(std::size_t index, const engine::Operation& operation, bool is_long);
  void find_row_moves();
  void find_twins(Plan::Range step);
  void bind_lengths(const Layout& layout);
  void bind_operation(std::size_t index, const Layout& layout, std::uint64_t hash);
  void skip_idle_peers();
  void reserve_spills();
  void share_copies();
  void attach_routes(bool wanted);

  std::atomic<engine::Advance> code_{nullptr};
  std::atomic<bool> attached_{false};
  Engine engine_ = Engine::interpreter;
  bool has_long_step_ = false;
  bool has_routes_ = false;
  bool skips_idle_peers_ = false;
  Signature signature_;
  std::uint64_t elements_to_divide_ = 0;
  std::vector<engine::Operation> operations_;
  Reduction reduction_;
  std::shared_ptr<const Plan> plan_;
  std::size_t element_bytes_;
  std::vector<engine::Part> parts_;
  std::vector<Streaming> streaming_;
  std::uint64_t scratch_bytes_ = 0;
  std::size_t widest_step_ = 0;
  std::vector<Shortened> shortened_;
  std::vector<Twins> twins_;
  std::vector<RowMove> row_moves_;            ///< One for each operation, or none.
  std::vector<engine::Route> routes_;         ///< Found when they are first needed.
  std::vector<std::uint8_t> link_is_active_;  ///< By the plan's link.
  std::vector<int> active_peers_;
  std::function<void(Program&)> on_attach_;
  std::shared_ptr<const TaskList> tasks_;
};

/// Links cut long messages at multiples of this, so only other element sizes can be cut in two.
inline constexpr std::size_t cut_bytes = 16;

}  // namespace tutti::compiler
