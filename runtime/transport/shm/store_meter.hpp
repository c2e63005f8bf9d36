// Learns whether a sender fills a shared-memory link's slots faster through its cache or past it. Between
// cores that share a cache the first wins. Between distant ones every line must first be taken from the
// receiver, and streaming stores, which skip that, can take half the time.
#pragma once

#include <array>

namespace tutti::runtime {

/// It works in rounds of fills that all go one way. Only the last few of a round are timed, because the first
/// lap of the slots pays for what the other way left in the caches.
class StoreMeter {
 public:
  struct Fill {
    bool streams;
    bool timed;
  };

  /// How to make the next fill. If it is timed, `record` must follow.
  Fill next() { return {streaming_wins_ != on_trial_, --fills_left_ < timed_fills}; }
  /// In any unit of time per byte.
  void record(double cost);

 private:
  static constexpr int timed_fills = 3;
  static constexpr int usual_fills = 64;

  void end_round(double cost);

  std::array<double, timed_fills> samples_{};
  double cached_cost_ = 0;
  double streaming_cost_ = 0;  ///< 0 until it has been tried.
  int fills_left_ = usual_fills;
  int rounds_since_trial_ = 0;
  int trial_interval_ = 1;
  bool streaming_wins_ = false;
  bool on_trial_ = false;
};

}  // namespace tutti::runtime
