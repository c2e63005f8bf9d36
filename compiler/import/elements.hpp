// The elements of an MSCCL file, as Expat finds them.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "compiler/import/place.hpp"

namespace tutti::msccl {

/// Each stands inside the one before it, except that a <copy> stands inside a <gpu>.
enum class Tag : std::uint8_t { algo, gpu, tb, step, copy };

/// A start tag. It is valid only while it is being visited.
class Element {
 public:
  /// `attributes` has names and values by turns, and then a null.
  Element(Tag tag, Place place, const char* const* attributes)
      : tag_(tag), place_(place), attributes_(attributes) {}

  [[nodiscard]] Tag tag() const { return tag_; }
  [[nodiscard]] const Place& place() const { return place_; }

  /// Without the blanks around it.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view attribute) const;
  /// These fail if the attribute is missing, or is not a whole number from `least` to `most`.
  [[nodiscard]] std::string_view text(std::string_view attribute) const;
  [[nodiscard]] int number(std::string_view attribute, int least, int most) const;

 private:
  Tag tag_;
  Place place_;
  const char* const* attributes_;
};

/// Visits the elements in the file's order. Fails at the first thing that is not XML, or not where MSCCL has
/// it.
void read_elements(const dsl::Source& xml, const std::function<void(const Element&)>& visit);

}  // namespace tutti::msccl
