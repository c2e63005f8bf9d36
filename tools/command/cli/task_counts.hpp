// The tasks and counters that a call would take on the engine `offload`.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/cost/outline.hpp"
#include "compiler/expand/expand.hpp"

namespace tutti::compiler {
struct Plan;
}

namespace tutti::cli {

/// That of libfabric's provider `sockets`.
inline constexpr std::string_view default_atomic_bytes = "4K";

/// From the value of --atomic-bytes. At least one.
std::uint64_t parse_atomic_elements(const std::string& text, std::uint64_t element_bytes);

/// Each is that of the rank where it is highest.
struct TaskCounts {
  std::uint64_t tasks = 0;
  std::uint64_t counters = 0;
};

/// In a large group it looks only at the ranks with the most transfers, and with the most blocks to reduce.
class TaskCounter {
 public:
  TaskCounter(const dsl::Definition& definition, const compiler::Case& group,
              const compiler::Outline& outline);

  [[nodiscard]] TaskCounts count(const compiler::Ruler& ruler, std::uint64_t atomic_elements,
                                 bool is_floating) const;

 private:
  std::vector<std::shared_ptr<const compiler::Plan>> plans_;
};

}  // namespace tutti::cli
