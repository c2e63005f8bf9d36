#include "dsl/names.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::dsl {

std::optional<Op> fixed_name(std::string_view name) {
  for (const FixedName& fixed : fixed_names) {
    if (fixed.name == name) return fixed.op;
  }
  return std::nullopt;
}

void reject_fixed(const Node& name) {
  if (!fixed_name(name.text)) return;
  throw Error(Code::name, name.where,
              fmt::format("`{}` has a fixed meaning and can't be redefined; choose another name", name.text));
}

std::string why_lacking(Kind kind, Op name) {
  const KindTraits& has = traits(kind);
  if (name == Op::root && !has.rooted) return fmt::format("`{}` has no `root`", has.name);
  if (name == Op::output && has.output == Rows::none) {
    return fmt::format("`{}` has no `output`: it moves no data, so use `signal` and `wait`", has.name);
  }
  if (name == Op::input && has.input == Rows::none) {
    return fmt::format("`{}` has no `input`: {}", has.name,
                       kind == Kind::bcast ? "the root's data is in its `output`"
                                           : "it moves no data, so use `signal` and `wait`");
  }
  return {};
}

void defined_twice(const Node& name, const Location& first) {
  throw Error({Code::name,
               remark_at(name.where, fmt::format("`{}` is defined twice", name.text)),
               {remark_at(first, "the first definition is here")}});
}

void Callables::define(const Node& name, const Routine& routine) {
  reject_fixed(name);
  const auto [entry, is_new] = own_.emplace(name.text, &routine);
  if (!is_new) defined_twice(name, entry->second->where);
}

void Callables::use(const Callables& other) {
  if (std::find(used_.begin(), used_.end(), &other) == used_.end()) used_.push_back(&other);
}

const Routine* Callables::find(const Node& name) const {
  if (const auto own = own_.find(name.text); own != own_.end()) return own->second;
  const Routine* found = nullptr;
  for (const Callables* file : used_) {
    const auto entry = file->own_.find(name.text);
    if (entry == file->own_.end()) continue;
    if (found != nullptr) {
      throw Error({Code::name,
                   remark_at(name.where, fmt::format("two used files define `{}`", name.text)),
                   {remark_at(found->where, "one definition is here"),
                    remark_at(entry->second->where, "the other is here")}});
    }
    found = entry->second;
  }
  return found;
}

std::vector<std::string> Callables::names() const {
  std::vector<std::string> all;
  all.reserve(own_.size() + builtin_traits.size());
  for (const auto& entry : own_) all.emplace_back(entry.first);
  for (const Callables* file : used_) {
    for (const auto& entry : file->own_) all.emplace_back(entry.first);
  }
  for (const BuiltinTraits& builtin : builtin_traits) all.emplace_back(builtin.name);
  for (const LevelFunction& function : level_functions) all.emplace_back(function.name);
  return all;
}

void Scopes::restore(std::size_t mark) {
  for (; slots_.size() > mark; slots_.pop_back()) {
    if (!slots_.back().empty()) meanings_[slots_.back()].pop_back();
  }
}

std::int32_t Scopes::declare(const Node& name, bool assignable) {
  reject_fixed(name);
  const std::int32_t slot = unnamed_slot();
  slots_.back() = name.text;
  meanings_[name.text].push_back({slot, assignable, name.where});
  return slot;
}

std::int32_t Scopes::unnamed_slot() {
  slots_.emplace_back();
  most_slots_ = std::max(most_slots_, slots_.size());
  return static_cast<std::int32_t>(slots_.size() - 1);
}

const Scopes::Variable* Scopes::find(std::string_view name) const {
  const auto entry = meanings_.find(name);
  return entry == meanings_.end() || entry->second.empty() ? nullptr : &entry->second.back();
}

std::vector<std::string> Scopes::names() const {
  std::vector<std::string> all(slots_.rbegin(), slots_.rend());
  std::erase(all, "");
  for (const FixedName& fixed : fixed_names) all.emplace_back(fixed.name);
  return all;
}

}  // namespace tutti::dsl
