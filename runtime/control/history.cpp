#include "runtime/control/history.hpp"

#include <algorithm>

namespace tutti::runtime {
namespace {

constexpr std::size_t longest_text = 400;
static_assert((History::length + 2) * (longest_text + 24) < Packet::max_bytes);

}  // namespace

std::string CallLog::text_of_call(std::uint64_t number) const {
  const auto found = texts.find(hashes.at(number - first_call));
  return found == texts.end() ? "another call" : found->second;
}

void CallLog::encode(Packet& packet) const {
  packet.put(left).put(is_forgotten).put(has_delivered).put(shortage.substr(0, longest_text));
  packet.put(first_call).put(static_cast<std::uint8_t>(hashes.size()));
  for (const std::uint64_t hash : hashes) packet.put(hash);
  packet.put(static_cast<std::uint8_t>(texts.size()));
  for (const auto& [hash, text] : texts) packet.put(hash).put(text);
  packet.put(skips_asker_from.has_value());
  if (skips_asker_from) packet.put(*skips_asker_from);
}

CallLog CallLog::decode(Packet& packet) {
  CallLog log;
  log.left = packet.get<bool>();
  log.is_forgotten = packet.get<bool>();
  log.has_delivered = packet.get<bool>();
  log.shortage = packet.get_text();
  log.first_call = packet.get<std::uint64_t>();
  log.hashes.resize(packet.get<std::uint8_t>());
  for (std::uint64_t& hash : log.hashes) hash = packet.get<std::uint64_t>();
  for (auto left = packet.get<std::uint8_t>(); left != 0; --left) {
    const auto hash = packet.get<std::uint64_t>();
    log.texts[hash] = packet.get_text();
  }
  if (packet.get<bool>()) log.skips_asker_from = packet.get<std::uint64_t>();
  return log;
}

std::optional<std::uint64_t> first_disagreement(const CallLog& a, const CallLog& b) {
  const std::uint64_t end = std::min(a.calls_started(), b.calls_started());
  for (std::uint64_t call = std::max(a.first_call, b.first_call); call < end; ++call) {
    if (a.hashes[call - a.first_call] != b.hashes[call - b.first_call]) return call;
  }
  return std::nullopt;
}

CallLog History::Snapshot::log(std::optional<std::uint32_t> asker) const {
  CallLog log{.first_call = first_call};
  for (const Signature& call : calls) {
    log.hashes.push_back(call.hash());
    if (!log.texts.contains(call.hash())) log.texts[call.hash()] = call.text().substr(0, longest_text);
  }
  if (asker && *asker < after_last_exchange.size()) log.skips_asker_from = after_last_exchange[*asker];
  return log;
}

void History::record_rows(std::uint64_t number, std::span<const std::uint64_t> rows) {
  if (rows_.empty()) rows_ = std::vector<RowsEntry>(length);
  RowsEntry& entry = rows_[number % length];
  for (std::size_t i = 0; i < rows.size(); ++i) entry.rows[i].store(rows[i], std::memory_order_release);
  entry.count.store(rows.size(), std::memory_order_release);
}

void History::record_exchanges(std::span<const int> peers, int group_size) {
  if (after_last_exchange_.empty()) {
    after_last_exchange_ = std::vector<Word>(static_cast<std::size_t>(group_size));
    has_exchanges_.store(true, std::memory_order_release);
  }
  const std::uint64_t after = calls_.load(std::memory_order_relaxed) + 1;
  for (const int peer : peers) after_last_exchange_[peer].store(after, std::memory_order_relaxed);
}

History::Snapshot History::snapshot() const {
  Snapshot snapshot;
  const std::uint64_t end = calls_started();
  const std::uint64_t begin = end - std::min<std::uint64_t>(end, length);
  snapshot.calls.reserve(end - begin);
  for (std::uint64_t number = begin; number != end; ++number) {
    const Entry& entry = entries_[number % length];
    Signature& call = snapshot.calls.emplace_back(Signature{entry.wording.load(std::memory_order_acquire),
                                                            entry.amount.load(std::memory_order_acquire)});
    if (call.wording->gap != compiler::Wording::Gap::rows) continue;
    const RowsEntry& rows = rows_[number % length];
    for (const Word& row : std::span{rows.rows}.first(rows.count.load(std::memory_order_acquire)))
      call.rows.push_back(row.load(std::memory_order_acquire));
  }
  if (has_exchanges_.load(std::memory_order_acquire))
    snapshot.after_last_exchange.assign(after_last_exchange_.begin(), after_last_exchange_.end());
  // Calls that started meanwhile, and one that is just starting, have overwritten the oldest entries.
  const std::uint64_t reached = calls_started() + 1;
  snapshot.first_call = std::clamp(reached - std::min<std::uint64_t>(reached, length), begin, end);
  snapshot.calls.erase(snapshot.calls.begin(),
                       snapshot.calls.begin() + static_cast<std::ptrdiff_t>(snapshot.first_call - begin));
  return snapshot;
}

}  // namespace tutti::runtime
