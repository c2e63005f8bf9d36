/* The generated header, as C sees it. */
#include <tutti/tutti.h>

#include "handles.hpp"

tutti_status make_star_in_c(tutti_schedule** schedule) {
  return tutti_schedule_compiled(&tutti_compiled_allreduce_star, schedule);
}
