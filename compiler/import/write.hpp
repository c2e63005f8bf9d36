// The text of an imported schedule.
#pragma once

#include <string>
#include <vector>

#include "compiler/import/translate.hpp"

namespace tutti::msccl {

struct ScheduleText {
  std::string text;
  std::vector<Place> origins;  ///< For each line, from the first, the XML that it stands for.
};

ScheduleText write_schedule(const Algorithm& algorithm, const std::vector<RankPart>& parts);

}  // namespace tutti::msccl
