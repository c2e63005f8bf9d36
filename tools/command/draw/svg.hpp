// Lays a picture out, with a lane for each rank and time from left to right.
#pragma once

#include "tools/command/draw/picture.hpp"

namespace tutti::draw {

/// A self-contained document with a background of its own, light or dark as the viewer prefers.
std::string to_svg(const Picture& picture);

}  // namespace tutti::draw
