// Where values lie along the side of a panel, and which of them get a label.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace tutti::plot {

struct Tick {
  double place = 0;  ///< From 0 to 1.
  std::string label;
};

/// A logarithmic scale for positive values. It begins and ends at round numbers.
class ValueAxis {
 public:
  ValueAxis(double least, double most);

  [[nodiscard]] double place_of(double value) const;
  [[nodiscard]] std::vector<Tick> ticks() const;

 private:
  std::vector<double> marks_;  ///< Ascending, and at least two.
};

/// A logarithmic scale for two or more sizes in bytes. A size of 0 stands a little before the next.
class SizeAxis {
 public:
  explicit SizeAxis(std::set<std::uint64_t> sizes) : sizes_(std::move(sizes)) {}

  [[nodiscard]] double place_of(std::uint64_t bytes) const;
  /// As many of the sizes as have room.
  [[nodiscard]] std::vector<Tick> ticks() const;

 private:
  [[nodiscard]] double doublings_in(std::uint64_t bytes) const;

  std::set<std::uint64_t> sizes_;
};

/// Such as "100", "4K" or "16M", as `--bytes` takes it.
std::string short_size(std::uint64_t bytes);

/// With about three significant digits, and no exponent.
std::string short_number(double value);

}  // namespace tutti::plot
