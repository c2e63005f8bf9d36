#include "runtime/jit/object_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "compiler/base/hash.hpp"
#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

using compiler::Hash;

constexpr std::string_view prefix = "tutti-";
constexpr off_t longest_entry = 16 << 20;
constexpr std::size_t checksum_digits = 16;

std::string checksum(std::string_view bytes) {
  return fmt::format("{:016x}", compiler::Hash{}.add(bytes).value());
}

std::string file_name(std::string_view key) { return fmt::format("{}{}.jit", prefix, checksum(key)); }

/// An entry is a checksum of the rest, this, and the object. The whole key is there, so names may collide.
std::string heading(std::string_view key) { return fmt::format(" {}\n{}\n", key.size(), key); }

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

Descriptor open_folder(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
  Descriptor folder{open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  struct stat status{};
  return folder && fstat(folder.get(), &status) == 0 && is_private(status) ? std::move(folder) : Descriptor{};
}

}  // namespace

std::string ObjectCache::folder_of(const Settings& settings) {
  if (settings.cache_bytes == 0) return {};
  if (!settings.cache_folder.empty()) return settings.cache_folder;
  if (const char* caches = secure_getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/')
    return fmt::format("{}/tutti", caches);
  if (const char* home = secure_getenv("HOME"); home != nullptr && *home == '/')
    return fmt::format("{}/.cache/tutti", home);
  return {};
}

ObjectCache::ObjectCache(const Settings& settings) : most_bytes_(settings.cache_bytes) {
  const std::string path = folder_of(settings);
  if (path.empty()) return;
  folder_ = open_folder(path);
  if (!folder_)
    settings.log(LogLevel::info, fmt::format("compiled code is not cached: {} is no private folder", path));
}

std::optional<std::string> ObjectCache::find(std::string_view key) const {
  if (!folder_) return std::nullopt;
  const Descriptor file{
      openat(folder_.get(), file_name(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status) ||
      status.st_size > longest_entry) {
    return std::nullopt;
  }
  std::string entry(static_cast<std::size_t>(status.st_size), '\0');
  if (read(file.get(), entry.data(), entry.size()) != status.st_size || entry.size() < checksum_digits)
    return std::nullopt;
  const std::string_view rest = std::string_view{entry}.substr(checksum_digits);
  const std::string expected = heading(key);
  if (!rest.starts_with(expected) || !entry.starts_with(checksum(rest))) return std::nullopt;
  futimens(file.get(), nullptr);
  return std::string{rest.substr(expected.size())};
}

void ObjectCache::store(std::string_view key, std::string_view object) const {
  if (!folder_) return;
  const std::string rest = heading(key).append(object);
  const std::string entry = checksum(rest) + rest;
  if (entry.size() > longest_file()) return;
  const std::string draft = fmt::format("{}{:016x}.draft", prefix, random_word());
  const Descriptor file{
      openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file) return;
  if (write(file.get(), entry.data(), entry.size()) != std::ssize(entry) ||
      renameat(folder_.get(), draft.c_str(), folder_.get(), file_name(key).c_str()) != 0) {
    unlinkat(folder_.get(), draft.c_str(), 0);
  }
  trim();
}

void ObjectCache::trim() const {
  struct Entry {
    std::pair<time_t, long> used;
    std::uint64_t bytes;
    std::string name;
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> listing{
      fdopendir(openat(folder_.get(), ".", O_RDONLY | O_CLOEXEC)), closedir};
  if (!listing) return;
  std::vector<Entry> entries;
  while (const dirent* found = readdir(listing.get())) {
    const std::string_view name = found->d_name;
    struct stat status{};
    if (name.starts_with(prefix) && (name.ends_with(".jit") || name.ends_with(".draft")) &&
        fstatat(folder_.get(), found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<std::uint64_t>(status.st_size),
                         found->d_name});
    }
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used > b.used; });
  std::uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > most_bytes_) unlinkat(folder_.get(), entry.name.c_str(), 0);
  }
}

}  // namespace tutti::runtime
