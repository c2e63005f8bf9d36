// Users' text in SVG.
#pragma once

#include <string>
#include <string_view>

namespace tutti::plot {

/// Text as the content of an XML element, with U+FFFD for what XML can't hold.
std::string escaped(std::string_view text);

}  // namespace tutti::plot
