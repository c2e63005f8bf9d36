// Optimizes generated IR for this CPU, and links objects into the process with ORC. It uses LLVM's C
// interface, whose headers build in a fraction of the time.
#include <dlfcn.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/xxhash.h>

#include <stdexcept>
#include <tutti/error.hpp>

#include "compiler/backends/guard.hpp"
#include "compiler/backends/llvm/plugin.hpp"
#include "compiler/backends/llvm/plugin/generate.hpp"

namespace tutti::compiler {
namespace {

/// The primitives come optimized, so all that is left is to inline them and fold the constants in.
constexpr const char* passes =
    "always-inline,globaldce,"
    "function(sroa,early-cse<memssa>,sccp,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop(loop-deletion,loop-unroll-full),early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg),"
    "strip-dead-prototypes";

template <class Reference, void (*Dispose)(Reference)>
struct Disposer {
  void operator()(Reference reference) const { Dispose(reference); }
};
template <class Reference, void (*Dispose)(Reference)>
using Owned = std::unique_ptr<std::remove_pointer_t<Reference>, Disposer<Reference, Dispose>>;

std::string take_text(char* message) { return Owned<char*, LLVMDisposeMessage>{message}.get(); }

void check(LLVMErrorRef error) {
  if (error != nullptr)
    throw std::runtime_error(Owned<char*, LLVMDisposeErrorMessage>{LLVMGetErrorMessage(error)}.get());
}

std::string own_build() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&own_build), &self);
  const auto file = llvm::MemoryBuffer::getFile(self.dli_fname, false, false);
  if (!file) throw std::runtime_error("the plug-in can't read its own file");
  return std::to_string(llvm::xxh3_64bits((*file)->getBuffer()));
}

/// A module, and the context that must outlive it.
struct Unit {
  Owned<LLVMContextRef, LLVMContextDispose> context;
  Owned<LLVMModuleRef, LLVMDisposeModule> module;
};

class OrcPlugin final : public JitPlugin {
 public:
  explicit OrcPlugin(bool generic_cpu) {
    if (LLVMInitializeNativeTarget() != 0 || LLVMInitializeNativeAsmPrinter() != 0) {
      throw std::runtime_error("LLVM has no back end for this CPU");
    }
    check(LLVMOrcCreateLLJIT(&jit_, nullptr));
    const char* triple = LLVMOrcLLJITGetTripleString(jit_);
    LLVMTargetRef target = nullptr;
    if (char* error = nullptr; LLVMGetTargetFromTriple(triple, &target, &error) != 0)
      throw std::runtime_error(take_text(error));
    const std::string cpu = generic_cpu ? "generic" : take_text(LLVMGetHostCPUName());
    const std::string features = generic_cpu ? "" : take_text(LLVMGetHostCPUFeatures());
    machine_.reset(LLVMCreateTargetMachine(target, triple, cpu.c_str(), features.c_str(),
                                           LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall));
    environment_ =
        "LLVM " LLVM_VERSION_STRING " for " + cpu + "\n" + triple + "\n" + features + "\n" + own_build();
  }

  std::string environment() override { return environment_; }

  std::string listing(const Blueprint& blueprint) override {
    return take_text(LLVMPrintModuleToString(optimized(blueprint, true).module.get()));
  }

  std::string compile(const Blueprint& blueprint) override {
    const Unit unit = optimized(blueprint, false);
    LLVMMemoryBufferRef buffer = nullptr;
    if (char* error = nullptr; LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), unit.module.get(),
                                                                   LLVMObjectFile, &error, &buffer) != 0) {
      throw std::runtime_error(take_text(error));
    }
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner{buffer};
    return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
  }

  engine::Advance load(std::string_view object) override {
    // Every object defines the same name, so each gets a library of its own.
    const std::string name = "program" + std::to_string(++loaded_);
    LLVMOrcJITDylibRef library = nullptr;
    LLVMOrcExecutionSessionRef session = LLVMOrcLLJITGetExecutionSession(jit_);
    check(LLVMOrcExecutionSessionCreateJITDylib(session, &library, name.c_str()));
    LLVMOrcDefinitionGeneratorRef process_symbols = nullptr;
    check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
        &process_symbols, LLVMOrcLLJITGetGlobalPrefix(jit_), nullptr, nullptr));
    LLVMOrcJITDylibAddGenerator(library, process_symbols);
    check(LLVMOrcLLJITAddObjectFile(
        jit_, library,
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), name.c_str())));
    return look_up(session, library);
  }

 private:
  Unit optimized(const Blueprint& blueprint, bool with_names) {
    Unit unit{decltype(Unit::context){LLVMContextCreate()}, {}};
    LLVMContextSetDiscardValueNames(unit.context.get(), with_names ? 0 : 1);
    // The C interface's references are these objects.
    unit.module.reset(reinterpret_cast<LLVMModuleRef>(
        generate(blueprint, *reinterpret_cast<llvm::LLVMContext*>(unit.context.get()))));
    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options{
        LLVMCreatePassBuilderOptions()};
    check(LLVMRunPasses(unit.module.get(), passes, machine_.get(), options.get()));
    return unit;
  }

  engine::Advance look_up(LLVMOrcExecutionSessionRef session, LLVMOrcJITDylibRef library) {
    using Answer = std::pair<LLVMErrorRef, LLVMOrcExecutorAddress>;
    LLVMOrcCJITDylibSearchOrderElement order{library, LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
    LLVMOrcCLookupSetElement symbol{LLVMOrcLLJITMangleAndIntern(jit_, advance_symbol),
                                    LLVMOrcSymbolLookupFlagsRequiredSymbol};
    // This JIT has no threads of its own, so the answer comes before the look-up returns.
    Answer answer{};
    LLVMOrcExecutionSessionLookup(
        session, LLVMOrcLookupKindStatic, &order, 1, &symbol, 1,
        [](LLVMErrorRef error, LLVMOrcCSymbolMapPairs found, std::size_t, void* context) {
          *static_cast<Answer*>(context) = {error, error == nullptr ? found[0].Sym.Address : 0};
        },
        &answer);
    LLVMOrcReleaseSymbolStringPoolEntry(symbol.Name);
    check(answer.first);
    if (answer.second == 0) throw std::runtime_error("ORC gave no address for the compiled code");
    return reinterpret_cast<engine::Advance>(answer.second);  // NOLINT(performance-no-int-to-ptr)
  }

  LLVMOrcLLJITRef jit_ = nullptr;  ///< Never disposed of, since its code may run until the process ends.
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
  std::string environment_;
  std::size_t loaded_ = 0;
};

}  // namespace
}  // namespace tutti::compiler

extern "C" TUTTI_API tutti::compiler::JitPlugin* tutti_open_jit_plugin(int guard,
                                                                       std::size_t blueprint_node_bytes,
                                                                       bool generic_cpu) {
  using tutti::compiler::Blueprint;
  if (guard != tutti::compiler::code_guard() || blueprint_node_bytes != sizeof(Blueprint::Node))
    return nullptr;
  return new tutti::compiler::OrcPlugin(generic_cpu);
}
