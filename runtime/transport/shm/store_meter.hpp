// Learns whether a sender fills a shared-memory link's slots faster through its cache or past it. Between
// cores that share a cache the first wins. Between distant ones every line must first be taken from the
// receiver, and streaming stores, which skip that, can take half the time.
#pragma once

#include <array>

#include "runtime/transport/shm/way_chooser.hpp"

namespace tutti::runtime {

/// It works in rounds of fills that all go one way, and times the last few of each. Between distant cores a
/// fill through the cache costs several times as much, so a trial is no longer than those few.
class StoreMeter {
 public:
  struct Fill {
    bool streams;
    bool timed;
  };

  /// How to make the next fill. If it is timed, `record` must follow.
  Fill next() { return {chooser_.next() == streaming, --fills_left_ < timed_fills}; }
  /// In any unit of time per byte.
  void record(double cost);

 private:
  static constexpr WayChooser::Way streaming = 1;
  static constexpr int timed_fills = 3;
  static constexpr int usual_fills = 64;

  /// The sender's clock does not see the receiver's copy. That follows the sender's cost in both ways, but it
  /// is a larger share when the data comes from memory. What streaming costs hardly changes, whereas the
  /// other cost follows the cores, and so is tried more often. A round's median needs no smoothing.
  static constexpr WayChooser::Habits habits{
      .weights = {1, 1.3}, .longest_waits = {8, 32}, .fastest_rise = 1000, .doubts_a_change = true};

  WayChooser chooser_{habits};
  std::array<double, timed_fills> samples_{};
  int fills_left_ = usual_fills;
};

}  // namespace tutti::runtime
