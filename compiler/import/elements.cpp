#include "compiler/import/elements.hpp"

#include <expat.h>
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <exception>
#include <memory>
#include <new>
#include <vector>

#include "compiler/base/trimmed.hpp"

namespace tutti::msccl {
namespace {

using dsl::Code;

constexpr std::array<std::string_view, 5> tag_names{"algo", "gpu", "tb", "step", "copy"};

std::string_view name_of(Tag tag) { return tag_names.at(static_cast<std::size_t>(tag)); }

/// The longest piece of the file that a message repeats.
constexpr std::size_t longest_quote = 40;

std::string quoted(std::string_view text) {
  return fmt::format("`{}{}`", printable(text.substr(0, longest_quote)),
                     text.size() > longest_quote ? "..." : "");
}

class Reader {
 public:
  Reader(const dsl::Source& xml, const std::function<void(const Element&)>& visit)
      : xml_(xml), visit_(visit) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), on_start, on_end);
    XML_SetEntityDeclHandler(parser_.get(), on_entity);
  }

  void read() {
    const XML_Status status =
        XML_Parse(parser_.get(), xml_.text.data(), static_cast<int>(xml_.text.size()), 1);
    if (failure_) std::rethrow_exception(failure_);
    if (status == XML_STATUS_OK) return;
    const char* reason = XML_ErrorString(XML_GetErrorCode(parser_.get()));
    if (!open_.empty() && XML_GetErrorCode(parser_.get()) == XML_ERROR_NO_ELEMENTS)
      fail(Code::syntax, here(), fmt::format("the file ends inside a <{}>", name_of(open_.back())));
    fail(Code::syntax, here(), fmt::format("this is not well-formed XML: {}", reason));
  }

 private:
  [[nodiscard]] Place here() const {
    return {&xml_, static_cast<std::uint32_t>(XML_GetCurrentLineNumber(parser_.get())),
            static_cast<std::uint32_t>(XML_GetCurrentColumnNumber(parser_.get()) + 1)};
  }

  /// Expat is C, so no exception may pass through it.
  template <class Work>
  static void guarded(void* self, Work work) {
    auto& reader = *static_cast<Reader*>(self);
    try {
      if (!reader.failure_) work(reader);
    } catch (...) {
      reader.failure_ = std::current_exception();
      XML_StopParser(reader.parser_.get(), XML_FALSE);
    }
  }

  static void on_start(void* self, const char* name, const char** attributes) {
    guarded(self, [&](Reader& reader) { reader.enter(name, attributes); });
  }

  static void on_end(void* self, const char* /*name*/) {
    guarded(self, [](Reader& reader) { reader.open_.pop_back(); });
  }

  /// An entity could make a small file large.
  static void on_entity(void* self, const char* /*name*/, int /*is_parameter*/, const char* /*value*/,
                        int /*length*/, const char* /*base*/, const char* /*system_id*/,
                        const char* /*public_id*/, const char* /*notation*/) {
    guarded(self,
            [](Reader& reader) { fail(Code::syntax, reader.here(), "MSCCL's XML declares no entities"); });
  }

  void enter(std::string_view name, const char* const* attributes) {
    open_.push_back(tag_for(name));
    visit_(Element(open_.back(), here(), attributes));
  }

  /// Fails unless an element of that name may start here.
  [[nodiscard]] Tag tag_for(std::string_view name) const {
    if (open_.empty()) {
      if (name == name_of(Tag::algo)) return Tag::algo;
      fail(Code::syntax, here(),
           fmt::format("this is not MSCCL's XML, which starts with <algo>, not {}", quoted(name)));
    }
    const Tag parent = open_.back();
    if (parent == Tag::step || parent == Tag::copy)
      fail(Code::syntax, here(), fmt::format("a <{}> holds no elements", name_of(parent)));
    const auto child = static_cast<Tag>(open_.size());
    if (name == name_of(child)) return child;
    if (parent == Tag::gpu && name == name_of(Tag::copy)) return Tag::copy;
    fail(Code::syntax, here(),
         fmt::format("a <{}> holds only <{}>{} elements, not {}", name_of(parent), name_of(child),
                     parent == Tag::gpu ? " and <copy>" : "", quoted(name)));
  }

  const dsl::Source& xml_;
  const std::function<void(const Element&)>& visit_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr), XML_ParserFree};
  std::vector<Tag> open_;  ///< The elements that have not ended yet, the outermost first.
  std::exception_ptr failure_;
};

}  // namespace

std::optional<std::string_view> Element::find(std::string_view attribute) const {
  for (const char* const* pair = attributes_; *pair != nullptr; pair += 2) {
    if (attribute == pair[0]) return compiler::trimmed(pair[1]);
  }
  return std::nullopt;
}

std::string_view Element::text(std::string_view attribute) const {
  if (const std::optional<std::string_view> value = find(attribute)) return *value;
  fail(Code::syntax, place_, fmt::format("this <{}> lacks the attribute `{}`", name_of(tag_), attribute));
}

int Element::number(std::string_view attribute, int least, int most) const {
  const std::string_view digits = text(attribute);
  int value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc() && end == digits.end() && least <= value && value <= most) return value;
  fail(Code::range, place_,
       fmt::format("`{}` is {}, but it takes a whole number from {} to {}", attribute, quoted(digits), least,
                   most));
}

void read_elements(const dsl::Source& xml, const std::function<void(const Element&)>& visit) {
  Reader(xml, visit).read();
}

}  // namespace tutti::msccl
