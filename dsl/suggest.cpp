#include "dsl/suggest.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace tutti::dsl {
namespace {

/// Nobody types a longer word, and comparing two takes quadratic time.
constexpr std::size_t longest_word = 80;
constexpr std::size_t shortest_abbreviation = 3;

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

/// How many letters must be added, dropped, replaced or swapped with a neighbour. Case doesn't count.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> two_back(b.size() + 1);
  std::vector<std::size_t> one_back(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_back.swap(one_back);
    one_back.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = one_back[j - 1] + (same_letter(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({one_back[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], two_back[j - 2] + 1);
      }
    }
  }
  return row.back();
}

bool abbreviates(std::string_view part, std::string_view whole) {
  return part.size() >= shortest_abbreviation && whole.starts_with(part);
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
  if (word.size() > longest_word) return {};
  const std::size_t tolerance = std::min<std::size_t>((word.size() + 1) / 3, 3);
  const std::string* best = nullptr;
  std::size_t best_distance = tolerance + 2;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > longest_word || candidate == word) continue;
    std::size_t distance = edit_distance(word, candidate);
    if (distance > tolerance) {
      if (!abbreviates(word, candidate) && !abbreviates(candidate, word)) continue;
      distance = tolerance + 1;
    }
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  return best != nullptr ? "; did you mean `" + *best + "`?" : "";
}

}  // namespace tutti::dsl
