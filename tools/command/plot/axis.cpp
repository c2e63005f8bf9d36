#include "tools/command/plot/axis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

namespace tutti::plot {
namespace {

/// The round numbers of each decade. The narrower the range of values, the more of them are marked.
std::vector<double> round_numbers_for(double ratio) {
  if (ratio > 300) return {1};
  if (ratio > 5) return {1, 2, 5};
  if (ratio > 1.6) return {1, 1.5, 2, 3, 5, 7};
  return {1, 1.1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9};
}

/// The share of the axis that a label such as "512K" needs.
constexpr double label_room = 0.09;

}  // namespace

ValueAxis::ValueAxis(double least, double most) {
  const std::vector<double> round_numbers = round_numbers_for(most / least);
  for (auto decade = static_cast<int>(std::floor(std::log10(least))) - 1;; ++decade) {
    for (const double number : round_numbers) {
      const double mark = number * std::pow(10.0, decade);
      // Of the marks up to the least value, only the last stays.
      if (mark <= least) marks_.clear();
      marks_.push_back(mark);
      if (mark >= most && marks_.size() > 1) return;
    }
  }
}

double ValueAxis::place_of(double value) const {
  return std::log(value / marks_.front()) / std::log(marks_.back() / marks_.front());
}

std::vector<Tick> ValueAxis::ticks() const {
  std::vector<Tick> ticks;
  ticks.reserve(marks_.size());
  for (const double mark : marks_) ticks.push_back({place_of(mark), fmt::format("{:.10g}", mark)});
  return ticks;
}

double SizeAxis::doublings_in(std::uint64_t bytes) const {
  if (bytes != 0) return std::log2(static_cast<double>(bytes));
  return std::log2(static_cast<double>(*std::next(sizes_.begin()))) - 2;
}

double SizeAxis::place_of(std::uint64_t bytes) const {
  const double first = doublings_in(*sizes_.begin());
  return (doublings_in(bytes) - first) / (doublings_in(*sizes_.rbegin()) - first);
}

std::vector<Tick> SizeAxis::ticks() const {
  std::vector<Tick> ticks;
  for (const std::uint64_t bytes : sizes_) {
    if (ticks.empty() || place_of(bytes) >= ticks.back().place + label_room)
      ticks.push_back({place_of(bytes), short_size(bytes)});
  }
  return ticks;
}

std::string short_size(std::uint64_t bytes) {
  std::string unit;
  for (const char* larger : {"K", "M", "G", "T"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return fmt::format("{}{}", bytes, unit);
}

std::string short_number(double value) {
  const int decimals = std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 6);
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace tutti::plot
