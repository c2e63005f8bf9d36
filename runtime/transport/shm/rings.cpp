#include "runtime/transport/shm/rings.hpp"

#include <algorithm>

namespace tutti::runtime {
namespace {

/// How many closed pairs a new link looks at before it takes new memory. Their peers may not have closed yet.
constexpr std::size_t most_tried = 4;

bool both_have_closed(const RingPair& pair) {
  return std::ranges::all_of(
      pair.rings, [](const Ring& ring) { return __atomic_load_n(&ring.sender_gone, __ATOMIC_ACQUIRE) != 0; });
}

void reopen(Ring& ring) {
  // Slots may still be waiting on this count, which only ever goes forward.
  __atomic_store_n(&ring.consumed, ring.first_sequence, __ATOMIC_RELEASE);
  ring.refused_reads = 0;
  ring.wants_to_read = ~0U;
  ring.receiver_asleep = 0;
  ring.sender_gone = 0;
}

/// Makes every line look one lap old. Fresh zeros do already, except where the sequence number is 0.
void age_lines(engine::Line* lines, std::uint32_t line_count, std::uint32_t first_sequence) {
  const std::uint32_t until_zero = -first_sequence & engine::sequence_mask;
  if (until_zero < line_count) lines[0].stamp = -line_count & engine::sequence_mask;
}

}  // namespace

std::uint32_t lines_for(int group_size) {
  if (group_size <= 8) return engine::line_count;
  if (group_size <= 16) return engine::line_count / 2;
  return group_size <= 128 ? engine::line_count / 4 : engine::slot_count;
}

Arena::Place RingStore::take(std::uint32_t line_count, std::uint32_t first_sequence) {
  std::deque<Arena::Place>& closed = closed_[line_count];
  for (std::size_t left = std::min(closed.size(), most_tried); left != 0; --left) {
    const Arena::Place place = closed.front();
    closed.pop_front();
    prefetch(pair_at(place.data));
    if (both_have_closed(pair_at(place.data))) {
      for (Ring& ring : pair_at(place.data).rings) reopen(ring);
      return place;
    }
    closed.push_back(place);
  }
  const Arena::Place place = arena_.extend(pair_bytes_for(line_count), alignof(RingPair));
  RingPair& pair = pair_at(place.data);
  pair.line_count = line_count;
  for (std::size_t side = 0; side < pair.rings.size(); ++side) {
    pair.rings[side].first_sequence = first_sequence;
    reopen(pair.rings[side]);
    age_lines(pair.lines(side), line_count, first_sequence);
  }
  return place;
}

void RingStore::give_back(Arena::Place pair) { closed_[pair_at(pair.data).line_count].push_back(pair); }

void RingStore::give_back_unused(Arena::Place pair) {
  for (Ring& ring : pair_at(pair.data).rings) ring.sender_gone = 1;
  give_back(pair);
}

}  // namespace tutti::runtime
