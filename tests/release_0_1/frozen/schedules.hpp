// Written by `tutti compile`. Change the schedules, not this file.
#pragma once

#ifdef __cplusplus
#include <tutti/tutti.hpp>

extern "C" {
#endif

// In C, pass the address of one of these to tutti_schedule_compiled.
extern const struct tutti_compiled tutti_compiled_allreduce_pairs;
extern const struct tutti_compiled tutti_compiled_bcast_knomial;

#ifdef __cplusplus
}

namespace tutti::compiled {

/// allreduce/pairs, for 1..4 ranks.
inline Schedule allreduce_pairs() { return Schedule::compiled(tutti_compiled_allreduce_pairs); }

/// bcast/knomial, for 1..4 ranks.
inline Schedule bcast_knomial() { return Schedule::compiled(tutti_compiled_bcast_knomial); }

}  // namespace tutti::compiled
#endif
