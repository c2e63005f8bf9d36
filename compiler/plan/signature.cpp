#include "compiler/plan/signature.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"

namespace tutti::compiler {
namespace {

ProcessMutex wordings_mutex;

}  // namespace

const Wording& intern(Wording wording) {
  // Never destroyed: a collective may still be called from an exit handler.
  static auto& known = *new std::map<std::uint64_t, Wording>;
  const std::uint64_t hash =
      Hash{}.add(wording.before).add(wording.gap).add(wording.after).add(wording.salt).value();
  wording.hash = hash;
  const std::lock_guard lock(wordings_mutex);
  return known.try_emplace(hash, std::move(wording)).first->second;
}

std::uint64_t Signature::hash() const {
  return Hash{}.add(wording->hash + Hash{}.add(amount).value()).value();
}

std::string Signature::text() const {
  std::string middle;
  if (wording->gap == Wording::Gap::amount) {
    middle = std::to_string(amount);
  } else if (wording->gap == Wording::Gap::rows && rows.size() <= most_rows_shown) {
    middle = fmt::format("{} bytes", fmt::join(rows, "+"));
  } else if (wording->gap == Wording::Gap::rows) {
    middle = fmt::format("{}+... = {} bytes, lengths {:08x}",
                         fmt::join(std::span{rows}.first(most_rows_shown), "+"), rows.back(), amount >> 32);
  }
  return wording->before + middle + wording->after;
}

}  // namespace tutti::compiler
