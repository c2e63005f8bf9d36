#include "runtime/jit/jit.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <map>
#include <mutex>
#include <tutti/error.hpp>

#include "compiler/backends/guard.hpp"
#include "compiler/backends/llvm/plugin.hpp"
#include "runtime/jit/object_cache.hpp"

namespace tutti::runtime {
namespace {

struct State {
  std::mutex plugin_mutex;
  std::map<std::pair<std::string, bool>, compiler::JitPlugin*> plugins;  ///< By the settings that shape one.
  std::mutex code_mutex;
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

/// Needs the plug-in's mutex.
compiler::JitPlugin& open_plugin(const Settings& settings) {
  const bool generic_cpu = settings.text_of("TUTTI_JIT_CPU") == "generic";
  compiler::JitPlugin*& plugin = state().plugins[{settings.jit_plugin, generic_cpu}];
  if (plugin != nullptr) return *plugin;
  const std::string path = settings.jit_plugin.empty() ? find_plugin() : settings.jit_plugin;
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, compiler::open_jit_plugin_symbol);
  if (entry == nullptr) throw std::runtime_error(dlerror());
  plugin = reinterpret_cast<compiler::OpenJitPlugin*>(entry)(compiler::code_guard(),
                                                             sizeof(compiler::Blueprint::Node), generic_cpu);
  if (plugin == nullptr) throw std::runtime_error(fmt::format("{} is from another version of Tutti", path));
  return *plugin;
}

template <class Work>
auto with_plugin(const Settings& settings, Work work) {
  const std::lock_guard lock(state().plugin_mutex);
  try {
    return work(open_plugin(settings));
  } catch (const std::runtime_error& error) {
    throw Error(Cause::unavailable, fmt::format("the JIT is not available: {}", error.what()));
  }
}

engine::Advance known_code(const std::string& key) {
  const std::lock_guard lock(state().code_mutex);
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
  return with_plugin(settings, [](compiler::JitPlugin& plugin) {
    const std::string environment = plugin.environment();
    return environment.substr(0, environment.find('\n'));
  });
}

JitCode jit_compile(const compiler::Program& program, const Settings& settings) {
  const compiler::Blueprint blueprint = compiler::make_blueprint(program);
  const std::string key = key_of(blueprint);
  return with_plugin(settings, [&](compiler::JitPlugin& plugin) -> JitCode {
    if (const engine::Advance code = known_code(key)) return {code, CodeSource::memory};
    if (state().code.size() >= max_compiled_programs) {
      throw std::runtime_error(
          fmt::format("this process has compiled its limit of {} programs", max_compiled_programs));
    }
    const JitCode code = load_or_compile(plugin, blueprint, key, settings);
    const std::lock_guard lock(state().code_mutex);
    state().code[key] = code.advance;
    return code;
  });
}

engine::Advance find_compiled(const compiler::Program& program) {
  return known_code(key_of(compiler::make_blueprint(program)));
}

std::string jit_listing(const compiler::Program& program, const Settings& settings) {
  return with_plugin(settings, [&](compiler::JitPlugin& plugin) {
    return plugin.listing(compiler::make_blueprint(program));
  });
}

}  // namespace tutti::runtime
