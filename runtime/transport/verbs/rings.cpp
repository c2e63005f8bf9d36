#include "runtime/transport/verbs/rings.hpp"

#include <algorithm>

namespace tutti::runtime {
namespace {

namespace verbs = engine::verbs;

std::uint64_t address_of(const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); }

}  // namespace

Rings::Rings(Device& device, std::size_t notes_bytes, verbs::State& link)
    : device_(device), link_(link), notes_bytes_(notes_bytes) {
  // Small slots still leave room for the link's own notes, and for a probe of the largest MTU.
  const std::uint64_t record = verbs::record_bytes(std::max(device.settings().verbs.slot_bytes, 64U));
  constexpr std::uint64_t largest_mtu = 4096;
  const std::uint64_t least_ring = std::max(records_per_ring * record, largest_mtu);
  // One registration for both, since each takes whole pages, which may be of 64 KiB.
  block_ = device.pin(notes_bytes + least_ring + std::max(record, largest_mtu), Access::written_by_peer);
  const std::uint64_t spare = block_.memory.size() - notes_bytes - least_ring - std::max(record, largest_mtu);
  ring_data_ = block_.memory.data() + notes_bytes;
  ring_.bytes = least_ring + spare / 2 / verbs::record_alignment * verbs::record_alignment;
  link.staging_data = ring_data_ + ring_.bytes;
  link.staging = {.bytes = block_.memory.size() - notes_bytes - ring_.bytes};
  link.staging_key = block_.region->lkey;
  link.return_at_bytes = ring_.bytes / 4;
}

RemoteMemory Rings::notes_for_peer() const {
  return {address_of(notes()), notes_bytes_, block_.region->rkey};
}

RemoteMemory Rings::ring_for_peer() const {
  if (!awaits_peer()) return {address_of(ring_data_), ring_.bytes, block_.region->rkey};
  return {address_of(next_ring_.memory.data()), next_ring_.memory.size(), next_ring_.region->rkey};
}

PinnedBuffer Rings::larger(std::uint64_t present, std::uint64_t wanted, std::size_t links,
                           Access access) const {
  if (wanted <= present) return {};
  // Rings at least double, so that lengths which creep up cause few registrations. What is left of the budget
  // is shared among both directions of the program's links, and so never runs out at once.
  const std::uint64_t bytes = std::min(std::max(wanted, 2 * present), device_.budget_left() / (2 * links));
  if (bytes < 2 * present) return {};
  try {
    return device_.pin(bytes, access);
  } catch (const Error& error) {
    device_.settings().log(LogLevel::info, std::string{"a ring stays small: "} + error.what());
    return {};
  }
}

bool Rings::grow_ring(std::uint64_t wanted, std::size_t links) {
  if (awaits_peer()) return false;
  next_ring_ = larger(ring_.bytes, wanted, links, Access::written_by_peer);
  return awaits_peer();
}

bool Rings::grow_staging(std::uint64_t wanted, std::size_t links) {
  PinnedBuffer staging = larger(link_.staging.bytes, wanted, links, Access::read_here);
  if (!staging.region) return false;
  if (grown_staging_.region) replaced_staging_.emplace_back(std::move(grown_staging_), link_.queued);
  grown_staging_ = std::move(staging);
  const std::uint64_t taken = link_.staging.taken;
  link_.staging_data = grown_staging_.memory.data();
  link_.staging = {.bytes = grown_staging_.memory.size(), .taken = taken, .freed = taken};
  link_.staging_key = grown_staging_.region->lkey;
  return true;
}

bool Rings::switch_ring(std::uint32_t piece) {
  if (!awaits_peer()) return false;
  if (grown_ring_.region) replaced_rings_.emplace_back(std::move(grown_ring_), piece - 1);
  grown_ring_ = std::exchange(next_ring_, {});
  ring_data_ = grown_ring_.memory.data();
  ring_ = {.bytes = grown_ring_.memory.size()};
  return true;
}

std::optional<verbs::Arrival> Rings::place_record(std::uint32_t payload_bytes) {
  const std::uint64_t record = verbs::record_bytes(payload_bytes);
  if (record > ring_.bytes) return std::nullopt;
  const std::uint64_t taken = ring_.taken;
  const std::byte* payload = ring_data_ + verbs::take(ring_, record) + engine::header_bytes;
  return verbs::Arrival{.payload = payload, .bytes = payload_bytes, .ring_bytes = ring_.taken - taken};
}

void Rings::free_replaced(const engine::Port& port) {
  std::erase_if(replaced_rings_,
                [&](const auto& ring) { return static_cast<std::int32_t>(port.received - ring.second) > 0; });
  std::erase_if(replaced_staging_,
                [&](const auto& staging) { return verbs::has_completed(port, staging.second); });
}

}  // namespace tutti::runtime
