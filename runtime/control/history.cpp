#include "runtime/control/history.hpp"

#include <algorithm>

namespace tutti::runtime {
namespace {

constexpr std::size_t longest_text = 400;
static_assert(History::length * (longest_text + 24) < Packet::max_bytes);

}  // namespace

std::string Account::text_of_call(std::uint64_t number) const {
  const auto found = texts.find(hashes.at(number - first_call));
  return found == texts.end() ? "another call" : found->second;
}

void Account::encode(Packet& packet) const {
  packet.put(left).put(first_call).put(static_cast<std::uint8_t>(hashes.size()));
  for (const std::uint64_t hash : hashes) packet.put(hash);
  packet.put(static_cast<std::uint8_t>(texts.size()));
  for (const auto& [hash, text] : texts) packet.put(hash).put(text);
}

Account Account::decode(Packet& packet) {
  Account account;
  account.left = packet.get<bool>();
  account.first_call = packet.get<std::uint64_t>();
  account.hashes.resize(packet.get<std::uint8_t>());
  for (std::uint64_t& hash : account.hashes) hash = packet.get<std::uint64_t>();
  for (auto left = packet.get<std::uint8_t>(); left != 0; --left) {
    const auto hash = packet.get<std::uint64_t>();
    account.texts[hash] = packet.get_text();
  }
  return account;
}

std::optional<std::uint64_t> first_disagreement(const Account& a, const Account& b) {
  const std::uint64_t end = std::min(a.calls_started(), b.calls_started());
  for (std::uint64_t call = std::max(a.first_call, b.first_call); call < end; ++call) {
    if (a.hashes[call - a.first_call] != b.hashes[call - b.first_call]) return call;
  }
  return std::nullopt;
}

void History::learn(std::shared_ptr<const Signature> signature) {
  const std::uint64_t hash = signature->hash;
  signatures_.emplace(hash, std::move(signature));
  if (signatures_.size() < purge_at_) return;
  const Account recent = account();
  // Of signatures whose programs are gone, one of each that the history still mentions is enough.
  for (auto entry = signatures_.begin(); entry != signatures_.end();) {
    const auto next = std::next(entry);
    const bool needed =
        recent.texts.contains(entry->first) && (next == signatures_.end() || next->first != entry->first);
    if (entry->second.use_count() == 1 && !needed) signatures_.erase(entry);
    entry = next;
  }
  purge_at_ = 2 * std::max(signatures_.size(), length);
}

Account History::account() const {
  Account account;
  const std::uint64_t end = calls_started();
  account.first_call = end - std::min<std::uint64_t>(end, length);
  for (std::uint64_t call = account.first_call; call != end; ++call) {
    account.hashes.push_back(hashes_[call % length].load(std::memory_order_acquire));
  }
  // Calls that started meanwhile, and one that is just starting, have overwritten the oldest entries.
  const std::uint64_t reached = calls_started() + 1;
  const std::uint64_t intact =
      std::clamp(reached - std::min<std::uint64_t>(reached, length), account.first_call, end);
  account.hashes.erase(account.hashes.begin(),
                       account.hashes.begin() + static_cast<std::ptrdiff_t>(intact - account.first_call));
  account.first_call = intact;
  for (const std::uint64_t hash : account.hashes) {
    const auto found = signatures_.find(hash);
    if (found != signatures_.end() && !account.texts.contains(hash))
      account.texts[hash] = found->second->text.substr(0, longest_text);
  }
  return account;
}

}  // namespace tutti::runtime
