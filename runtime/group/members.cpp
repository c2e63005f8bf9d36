#include "runtime/group/members.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/base/hash.hpp"

namespace tutti::runtime {

Lineage Lineage::child(std::uint64_t salt) const {
  const bool is_largest = salt > largest_salt;
  return {compiler::Hash{}.add(hash_of_rest).add(is_largest).add(std::min(salt, largest_salt)).value(),
          std::max(salt, largest_salt)};
}

std::vector<int> Members::hosts() const {
  std::map<std::uint64_t, int> numbers;
  std::vector<int> result;
  result.reserve(static_cast<std::size_t>(size()));
  for (int of = 0; of < size(); ++of) {
    result.push_back(numbers.try_emplace(contact(of).host, static_cast<int>(numbers.size())).first->second);
  }
  return numbers.size() == 1 ? std::vector<int>{} : result;
}

std::string Members::name_of(int of) const { return fmt::format("rank {} ({})", of, contact(of).text()); }

Members Members::subset(std::span<const int> ranks, std::uint64_t salt) const {
  Members result{
      .contacts = contacts, .crowded = crowded, .crowded_here = crowded_here, .place_table = place_table};
  result.places.reserve(ranks.size());
  compiler::Hash id = compiler::Hash{}.add(group).add(salt);
  for (const int of : ranks) {
    if (of == rank) result.rank = static_cast<int>(result.places.size());
    result.places.push_back(places.empty() ? of : places[of]);
    id.add(of);
  }
  result.group = id.value() | 1;
  result.lineage = salt >> 32 == 0 ? lineage.child(salt) : Lineage{result.group};
  return result;
}

}  // namespace tutti::runtime
