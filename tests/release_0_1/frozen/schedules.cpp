// Written by `tutti compile`. Change the schedules, not this file.
//
// Each function runs one shape of plan, and resumes where it last had to wait. `op` walks the calling rank's
// bindings: its links, and the offsets and lengths of its blocks. `send`, `receive` and `local` are always
// inlined from <tutti/engine.hpp>, so these functions themselves fill and post the ibv_send_wr chains, poll,
// copy and reduce. A step with a long transfer goes to the library's streaming engine.
#include <tutti/aot.hpp>

static_assert(tutti::engine::abi_version == 1, "this file is from another version of Tutti: generate it again");

namespace {

using namespace tutti::aot;
using namespace tutti::engine;

// allreduce/pairs, for 1..4 ranks.
namespace allreduce_pairs_code {

// The shape of rank 0 of 1, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_0(Call& call) {
  const Operation* op = call.next;
  switch (op->label) {
    default: goto done;
  }

done:
  return pause_at(call, op, Progress::done);
}

// The shape of rank 0 of 1, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_1(Call& call) {
  const Operation* op = call.next;
resume:
  switch (op->label) {
    case 0: goto local_0;
    default: goto done;
  }

local_0:  // pairs.tutti:3: copy input to output
  if (is_long<regime>(op)) return pause_at(call, op, Progress::long_step);
  // Copy blocks.
  local(call, bound<regime>(op), Form::store);
  ++op;
  if (op->label == 1) goto done;
  goto resume;

done:
  return pause_at(call, op, Progress::done);
}

// The shape of rank 0 of 2, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_2(Call& call) {
  const Operation* op = call.next;
resume:
  switch (op->label) {
    case 0: goto send_0;
    case 1: goto send_1;
    case 2: goto receive_2;
    case 3: goto receive_3;
    case 4: goto receive_4;
    case 5: goto local_5;
    default: goto done;
  }

send_0:  // pairs.tutti:5: send input to peer
  if (is_long<regime>(op)) return pause_at(call, op, Progress::long_step);
  // Fill a slot, then post it: a work request, a flag in shared memory or a TCP frame.
  if (!send(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 1) goto send_1;
  if (op->label == 3) goto receive_3;
  if (op->label == 4) goto receive_4;
  goto resume;

send_1:  // pairs.tutti:5: send input to peer
  // Fill a slot, then post it: a work request, a flag in shared memory or a TCP frame.
  if (!send(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 1) goto send_1;
  if (op->label == 2) goto receive_2;
  if (op->label == 3) goto receive_3;
  if (op->label == 4) goto receive_4;
  goto resume;

receive_2:  // pairs.tutti:6: reduce output from peer
  // Store the message, straight from its slot.
  if (!receive(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 4) goto receive_4;
  goto resume;

receive_3:  // pairs.tutti:6: reduce output from peer
  // Reduce the message in its slot, as the left operand.
  if (!receive(call, bound<regime>(op), Form::before)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 4) goto receive_4;
  if (op->label == 6) goto done;
  goto resume;

receive_4:  // pairs.tutti:6: reduce output from peer
  // Reduce the message in its slot, as the right operand.
  if (!receive(call, bound<regime>(op), Form::after)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 4) goto receive_4;
  if (op->label == 5) goto local_5;
  if (op->label == 6) goto done;
  goto resume;

local_5:  // pairs.tutti:6: reduce output from peer
  // Reduce local blocks, as the right operand.
  local(call, bound<regime>(op), Form::after);
  ++op;
  if (op->label == 4) goto receive_4;
  if (op->label == 6) goto done;
  goto resume;

done:
  return pause_at(call, op, Progress::done);
}

constexpr std::uint64_t shape_0_nodes[] = {
    0x0000000000000000,
};
constexpr std::uint64_t shape_1_nodes[] = {
    0xb12387fb09a68386, 0x0000000000000000,
};
constexpr std::uint64_t shape_2_nodes[] = {
    0xf263d4dc1ae5e2e0, 0x46c88d74b499b0b8, 0x3db0e098f76dadc9, 0xbc58de88f3862500, 0x572e73f2bc045c14,
    0x703190b815a0d2ae, 0x0000000000000000,
};
constexpr Shape shapes[] = {
    {shape_0_nodes, {shape_0<Regime::any>, shape_0<Regime::line>, shape_0<Regime::word>}},
    {shape_1_nodes, {shape_1<Regime::any>, shape_1<Regime::line>, shape_1<Regime::word>}},
    {shape_2_nodes, {shape_2<Regime::any>, shape_2<Regime::line>, shape_2<Regime::word>}},
};

// The schedule's text, from which each rank works out its bindings.
constexpr char text_0[] =
    "# Every rank sends its whole input to every other, and each sums in rank order.\n"
    "allreduce pairs {\n"
    "  copy input to output\n"
    "  step { for peer in 0..size { if peer != rank {\n"
    "    send input to peer\n"
    "    reduce output from peer\n"
    "  } } }\n"
    "}\n";
constexpr std::span<const std::size_t> uses_0;
constexpr File files[] = {
    {"pairs.tutti", {text_0, sizeof text_0 - 1}, uses_0},
};
constexpr std::span<const Parameter> parameters;
constexpr int sizes[] = {
    1, 2, 3, 4,
};

}  // namespace allreduce_pairs_code

// bcast/knomial, for 1..4 ranks.
namespace bcast_knomial_code {

// The shape of rank 0 of 1 with root 0, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_0(Call& call) {
  const Operation* op = call.next;
  switch (op->label) {
    default: goto done;
  }

done:
  return pause_at(call, op, Progress::done);
}

// The shape of rank 1 of 2 with root 0, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_1(Call& call) {
  const Operation* op = call.next;
resume:
  switch (op->label) {
    case 0: goto receive_0;
    default: goto done;
  }

receive_0:  // trees.tutti:52: if parent != rank { recv data from parent }
  if (is_long<regime>(op)) return pause_at(call, op, Progress::long_step);
  // Store the message, straight from its slot.
  if (!receive(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 1) goto done;
  goto resume;

done:
  return pause_at(call, op, Progress::done);
}

// The shape of rank 0 of 2 with root 0, and of every plan that performs the same statements.
template <Regime regime>
Progress shape_2(Call& call) {
  const Operation* op = call.next;
resume:
  switch (op->label) {
    case 0: goto send_0;
    case 1: goto send_1;
    default: goto done;
  }

send_0:  // trees.tutti:53: else { for child in children(place, radix, top) { send data to child } }
  if (is_long<regime>(op)) return pause_at(call, op, Progress::long_step);
  // Fill a slot, then post it: a work request, a flag in shared memory or a TCP frame.
  if (!send(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 1) goto send_1;
  if (op->label == 2) goto done;
  goto resume;

send_1:  // trees.tutti:53: else { for child in children(place, radix, top) { send data to child } }
  // Fill a slot, then post it: a work request, a flag in shared memory or a TCP frame.
  if (!send(call, bound<regime>(op), Form::store)) return pause_at(call, op, Progress::waiting);
  ++op;
  if (op->label == 1) goto send_1;
  if (op->label == 2) goto done;
  goto resume;

done:
  return pause_at(call, op, Progress::done);
}

constexpr std::uint64_t shape_0_nodes[] = {
    0x0000000000000000,
};
constexpr std::uint64_t shape_1_nodes[] = {
    0x6df42479daa0ccef, 0x0000000000000000,
};
constexpr std::uint64_t shape_2_nodes[] = {
    0x7ce844e090e6cb4f, 0xc271c869d202cd38, 0x0000000000000000,
};
constexpr Shape shapes[] = {
    {shape_0_nodes, {shape_0<Regime::any>, shape_0<Regime::line>, shape_0<Regime::word>}},
    {shape_1_nodes, {shape_1<Regime::any>, shape_1<Regime::line>, shape_1<Regime::word>}},
    {shape_2_nodes, {shape_2<Regime::any>, shape_2<Regime::line>, shape_2<Regime::word>}},
};

// The schedule's text, from which each rank works out its bindings.
constexpr char text_0[] =
    "use \"ranks.tutti\"\n"
    "use \"trees.tutti\"\n"
    "\n"
    "# Every rank that has the data passes it on to radix - 1 others in each round.\n"
    "#\n"
    "# Rounds: ceil_log(size, radix). Blocks sent: the whole message, up to radix - 1 times a round.\n"
    "# Pick it for short messages, where rounds cost more than bytes.\n"
    "bcast knomial(radix = 4) {\n"
    "  require radix >= 2, \"needs a radix of at least 2\"\n"
    "  among from_root() { tree_bcast(output, radix, 0) }\n"
    "}\n";
constexpr std::size_t uses_0[] = {
    1, 2,
};
constexpr char text_1[] =
    "# Lists of ranks, and of the blocks that belong to them.\n"
    "\n"
    "# Every rank, counted from the root. In `among from_root()`, the root is rank 0.\n"
    "fn from_root() = wrap(root..root + size, size)\n"
    "\n"
    "# Every other rank, starting with the next, so that ranks don't all turn to the same peer first.\n"
    "fn others() = wrap(rank + 1..rank + size, size)\n"
    "\n"
    "# The first rank of each host.\n"
    "fn host_leaders() = [ranks[0] for ranks in hosts]\n"
    "\n"
    "# The run of `width` ranks that holds `member`, when the group is cut at the multiples of `width`.\n"
    "fn run_around(member, width) {\n"
    "  let first = member - member % width\n"
    "  return first..min(first + width, size)\n"
    "}\n"
    "\n"
    "# The distances below `size` that have a single base-`radix` digit, the one worth `place`.\n"
    "fn hops(place, radix) = strided(place, min(place * radix, size), place)\n"
    "\n"
    "# `blocks`, one for each rank, with `own` standing in for this rank's.\n"
    "fn with_own(blocks, own) = blocks[0..rank] ++ own ++ blocks[rank + 1..size]\n";
constexpr std::span<const std::size_t> uses_1;
constexpr char text_2[] =
    "# K-nomial trees, to and from any rank `top`.\n"
    "#\n"
    "# The group is cut into `radix` runs of adjacent ranks, each run likewise, and so on. A run is led by\n"
    "# `top` if it holds it, and else by its first rank. So, whatever `top` is, operands stay in rank order\n"
    "# and a subtree's blocks are one run. Each pattern takes ceil_log(size, radix) rounds.\n"
    "use \"ranks.tutti\"\n"
    "\n"
    "# The leader of the run of `width` ranks that holds `member`.\n"
    "fn leader(member, width, top) = if member / width == top / width then top else member - member % width\n"
    "\n"
    "# The leaders of the runs of `place` ranks beside this rank's own, inside the next wider run.\n"
    "fn children(place, radix, top) {\n"
    "  let family = run_around(rank, place * radix)\n"
    "  let firsts = strided(family[0], family[0] + len(family), place)\n"
    "  return [leader(first, place, top) for first in firsts if first / place != rank / place]\n"
    "}\n"
    "\n"
    "# The widths of the runs that this rank leads, narrowest first: one for each round it takes part in.\n"
    "fn levels(radix, top) = [place for place in powers(radix, size) if leader(rank, place, top) == rank]\n"
    "\n"
    "# `top` hears from every rank.\n"
    "pattern tree_fanin(radix, top) {\n"
    "  for place in levels(radix, top) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { signal parent }\n"
    "    else { for child in children(place, radix, top) { wait child } }\n"
    "  } }\n"
    "}\n"
    "\n"
    "# Every rank hears from `top`.\n"
    "pattern tree_fanout(radix, top) {\n"
    "  for place in reverse(levels(radix, top)) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { wait parent }\n"
    "    else { for child in children(place, radix, top) { signal child } }\n"
    "  } }\n"
    "}\n"
    "\n"
    "# Every rank's `data` is combined into that of `top`.\n"
    "pattern tree_reduce(data, radix, top) {\n"
    "  for place in levels(radix, top) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { send data to parent }\n"
    "    else { for child in children(place, radix, top) { reduce data from child } }\n"
    "  } }\n"
    "}\n"
    "\n"
    "# Every rank gets the `data` of `top`.\n"
    "pattern tree_bcast(data, radix, top) {\n"
    "  for place in reverse(levels(radix, top)) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { recv data from parent }\n"
    "    else { for child in children(place, radix, top) { send data to child } }\n"
    "  } }\n"
    "}\n"
    "\n"
    "# `top` gets `blocks[r]` from each rank r.\n"
    "pattern tree_gather(blocks, radix, top) {\n"
    "  for place in levels(radix, top) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { send blocks[run_around(rank, place)] to parent }\n"
    "    else { for child in children(place, radix, top) { recv blocks[run_around(child, place)] from child } }\n"
    "  } }\n"
    "}\n"
    "\n"
    "# Each rank r gets `blocks[r]` from `top`, and keeps the blocks that it passes on.\n"
    "pattern tree_scatter(blocks, radix, top) {\n"
    "  for place in reverse(levels(radix, top)) { step {\n"
    "    let parent = leader(rank, place * radix, top)\n"
    "    if parent != rank { recv blocks[run_around(rank, place)] from parent }\n"
    "    else { for child in children(place, radix, top) { send blocks[run_around(child, place)] to child } }\n"
    "  } }\n"
    "}\n";
constexpr std::size_t uses_2[] = {
    1,
};
constexpr File files[] = {
    {"bcast/knomial", {text_0, sizeof text_0 - 1}, uses_0},
    {"ranks.tutti", {text_1, sizeof text_1 - 1}, uses_1},
    {"trees.tutti", {text_2, sizeof text_2 - 1}, uses_2},
};
constexpr std::span<const Parameter> parameters;
constexpr int sizes[] = {
    1, 2, 3, 4,
};

}  // namespace bcast_knomial_code

}  // namespace

extern "C" const tutti_compiled tutti_compiled_allreduce_pairs = {
    .abi_version = abi_version,
    .name = "pairs",
    .files = allreduce_pairs_code::files,
    .parameters = allreduce_pairs_code::parameters,
    .sizes = allreduce_pairs_code::sizes,
    .ordered = true,
    .uniform = true,
    .uneven = false,
    .shapes = allreduce_pairs_code::shapes,
};

extern "C" const tutti_compiled tutti_compiled_bcast_knomial = {
    .abi_version = abi_version,
    .name = "knomial",
    .files = bcast_knomial_code::files,
    .parameters = bcast_knomial_code::parameters,
    .sizes = bcast_knomial_code::sizes,
    .ordered = false,
    .uniform = false,
    .uneven = false,
    .shapes = bcast_knomial_code::shapes,
};
