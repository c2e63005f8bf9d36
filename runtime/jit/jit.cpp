#include "runtime/jit/jit.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <tutti/error.hpp>

#include "compiler/backends/guard.hpp"
#include "compiler/backends/llvm/plugin.hpp"
#include "compiler/base/process_mutex.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/signals.hpp"
#include "runtime/jit/object_cache.hpp"

namespace tutti::runtime {
namespace {

/// LLVM ends the process when an allocation fails, so it is only called with memory to spare. Debian's LLVM
/// 19 and the libraries that it needs map 190 MiB, and compiling takes a few more.
constexpr std::size_t room_to_load = std::size_t{320} << 20;
constexpr std::size_t room_to_compile = std::size_t{64} << 20;
constexpr std::size_t room_per_statement = std::size_t{256} << 10;

compiler::ProcessMutex plugin_mutex;
compiler::ProcessMutex code_mutex;

std::atomic<bool> llvm_is_in_use{false};
std::atomic<bool> llvm_has_ended{false};

/// `exit` runs this before it destroys the statics that LLVM has made so far. Another thread may be using
/// them, and an older exit handler may yet ask for code.
void end_llvm() {
  llvm_has_ended = true;
  for (int waits = 0; llvm_is_in_use && waits < 3000; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

/// For the time of one use. A handler that called `exit` would find LLVM, or the allocator, in mid-change.
class UseOfLlvm {
 public:
  UseOfLlvm() { llvm_is_in_use = true; }
  ~UseOfLlvm() { llvm_is_in_use = false; }
  UseOfLlvm(const UseOfLlvm&) = delete;
  UseOfLlvm& operator=(const UseOfLlvm&) = delete;

 private:
  SignalsHeldBack signals_;
  std::lock_guard<compiler::ProcessMutex> lock_{plugin_mutex};
};

struct State {
  std::map<std::pair<std::string, bool>, compiler::JitPlugin*> plugins;  ///< By the settings that shape one.
  std::map<std::string, engine::Advance> code;
};

/// Never destroyed, like the code itself.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

/// The library or program that holds this code. A library's name may be relative to a folder that the process
/// has since left; its origin is not.
std::filesystem::path own_file() {
  Dl_info symbol{};
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  std::array<char, PATH_MAX> origin{};
  if (module == nullptr || module->l_name[0] == '\0' || dlinfo(module, RTLD_DI_ORIGIN, origin.data()) != 0)
    return "/proc/self/exe";
  return origin.data() / std::filesystem::path(module->l_name).filename();
}

/// The plug-in lies beside the library that holds this code, or in the library folder beside the program.
std::string find_plugin() {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::canonical(own_file(), ignored).parent_path();
  for (const char* place : {".", "../lib", "../" TUTTI_LIBRARY_FOLDER}) {
    const std::filesystem::path path = (folder / place / TUTTI_JIT_FILE).lexically_normal();
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return TUTTI_JIT_FILE;
}

void require_room(std::size_t bytes) {
  if (has_room_for(bytes)) return;
  throw std::runtime_error(
      fmt::format("LLVM needs {} MiB of memory to spare; see `ulimit -v` and `ulimit -d`", bytes >> 20));
}

/// Needs the plug-in's mutex.
compiler::JitPlugin& open_plugin(const Settings& settings) {
  const bool generic_cpu = settings.text_of("TUTTI_JIT_CPU") == "generic";
  compiler::JitPlugin*& plugin = state().plugins[{settings.jit_plugin, generic_cpu}];
  if (plugin != nullptr) return *plugin;
  require_room(room_to_load);
  require_spare_descriptors(2, "to load the JIT");
  const std::string path = settings.jit_plugin.empty() ? find_plugin() : settings.jit_plugin;
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, compiler::open_jit_plugin_symbol);
  if (entry == nullptr) throw std::runtime_error(dlerror());
  plugin = reinterpret_cast<compiler::OpenJitPlugin*>(entry)(compiler::code_guard(),
                                                             sizeof(compiler::Blueprint::Node), generic_cpu);
  if (plugin == nullptr) throw std::runtime_error(fmt::format("{} is from another version of Tutti", path));
  std::atexit(end_llvm);
  return *plugin;
}

template <class Work>
auto with_plugin(const Settings& settings, std::size_t statements, Work work) {
  const UseOfLlvm use;
  try {
    if (llvm_has_ended) throw std::runtime_error("the process is exiting");
    compiler::JitPlugin& plugin = open_plugin(settings);
    require_room(room_to_compile + statements * room_per_statement);
    return work(plugin);
  } catch (const Shortage&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(Cause::unavailable, fmt::format("the JIT is not available: {}", error.what()));
  }
}

bool has_any_code() {
  const std::lock_guard lock(code_mutex);
  return !state().code.empty();
}

engine::Advance known_code(const std::string& key) {
  const std::lock_guard lock(code_mutex);
  const auto found = state().code.find(key);
  return found == state().code.end() ? nullptr : found->second;
}

JitCode load_or_compile(compiler::JitPlugin& plugin, const compiler::Blueprint& blueprint,
                        const std::string& key, const Settings& settings) {
  const ObjectCache cache(settings);
  const std::string whole_key = fmt::format("{}\n{}", plugin.environment(), key);
  if (const std::optional<std::string> object = cache.find(whole_key))
    return {plugin.load(*object), CodeSource::disk_cache};
  const std::string object = plugin.compile(blueprint);
  cache.store(whole_key, object);
  return {plugin.load(object), CodeSource::compiled};
}

}  // namespace

std::string require_jit(const Settings& settings) {
  return with_plugin(settings, 0, [](compiler::JitPlugin& plugin) {
    const std::string environment = plugin.environment();
    return environment.substr(0, environment.find('\n'));
  });
}

JitCode jit_compile(const compiler::Program& program, const Settings& settings) {
  const compiler::Blueprint blueprint = compiler::make_blueprint(program);
  const std::string key = key_of(blueprint);
  if (const engine::Advance code = known_code(key)) return {code, CodeSource::memory};
  return with_plugin(settings, blueprint.nodes.size(), [&](compiler::JitPlugin& plugin) -> JitCode {
    if (const engine::Advance code = known_code(key)) return {code, CodeSource::memory};
    if (state().code.size() >= max_compiled_programs) {
      throw std::runtime_error(
          fmt::format("this process has compiled its limit of {} programs", max_compiled_programs));
    }
    const JitCode code = load_or_compile(plugin, blueprint, key, settings);
    if (state().code.empty()) std::atexit(end_llvm);
    const std::lock_guard lock(code_mutex);
    state().code[key] = code.advance;
    return code;
  });
}

engine::Advance find_compiled(const compiler::Program& program) {
  // Making the key takes far longer than a short call.
  return has_any_code() ? known_code(key_of(compiler::make_blueprint(program))) : nullptr;
}

std::string jit_listing(const compiler::Program& program, const Settings& settings) {
  const compiler::Blueprint blueprint = compiler::make_blueprint(program);
  return with_plugin(settings, blueprint.nodes.size(),
                     [&](compiler::JitPlugin& plugin) { return plugin.listing(blueprint); });
}

}  // namespace tutti::runtime
