// Where all the ranks of a formed group run. The groups that are made from it share the table.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "runtime/topology/place.hpp"

namespace tutti::runtime {

/// Any thread may use it.
class PlaceTable {
 public:
  /// `bindings` is empty, or has the CPUs of every rank, and all run on this machine. Then the places that
  /// are not stated are discovered when first asked for, so a job whose schedules never ask doesn't wait for
  /// hwloc.
  explicit PlaceTable(std::vector<Place> places, std::vector<CpuSet> bindings = {})
      : places_(std::move(places)), bindings_(std::move(bindings)) {}

  /// For the group of these ranks, in this order; of all, if the list is empty.
  [[nodiscard]] compiler::Levels levels_of(std::span<const int> ranks) const;

 private:
  void discover() const;

  mutable std::once_flag discovered_;
  mutable std::vector<Place> places_;
  std::vector<CpuSet> bindings_;
};

}  // namespace tutti::runtime
