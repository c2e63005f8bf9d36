// Each node of the shape becomes a block that performs its operation and goes on to the next. The primitive
// gets a copy of the operation with the constant words written over it, so after inlining only the true
// bindings are loaded.
#include "compiler/backends/llvm/plugin/generate.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace tutti::compiler {

std::map<std::string_view, std::string_view> embedded_bitcode();

namespace {

using engine::Progress;

/// In the order of `engine::Opcode`.
constexpr std::array primitives{"tutti_send", "tutti_receive", "tutti_local"};
constexpr std::array routed_primitives{"tutti_routed_send", "tutti_routed_receive", "tutti_routed_local"};

/// The bitcode with only the primitives that are needed and one reduction left in it. The rest is never even
/// parsed.
std::unique_ptr<llvm::Module> load_primitives(const Blueprint& blueprint, llvm::LLVMContext& context) {
  const std::string& combine = blueprint.combine;
  const bool routed = std::ranges::any_of(blueprint.nodes, &Blueprint::Node::routed);
  const std::string_view bitcode = embedded_bitcode().begin()->second;
  auto loaded = llvm::getLazyBitcodeModule({{bitcode.data(), bitcode.size()}, "schedule"}, context);
  if (!loaded) throw std::runtime_error(llvm::toString(loaded.takeError()));
  llvm::Module& module = **loaded;
  std::vector<llvm::Function*> unused;
  for (llvm::Function& function : module) {
    const llvm::StringRef name = function.getName();
    if ((name.starts_with("tutti_combine_") && name != combine) ||
        (name.starts_with("tutti_routed_") && !routed)) {
      function.deleteBody();
      unused.push_back(&function);
    }
  }
  if (llvm::Error error = module.materializeAll()) throw std::runtime_error(llvm::toString(std::move(error)));
  for (llvm::Function* function : unused) function->eraseFromParent();
  module.getFunction("tutti_combine")->replaceAllUsesWith(module.getFunction(combine));
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
    for (const char* attribute : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(attribute);
  }
  module.setSourceFileName("schedule");
  return std::move(*loaded);
}

class Generator {
 public:
  Generator(const Blueprint& blueprint, llvm::Module& module)
      : blueprint_(blueprint), module_(module), ir_(module.getContext()) {
    auto* type = llvm::FunctionType::get(ir_.getInt8Ty(), {ir_.getPtrTy()}, false);
    function_ = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, advance_symbol, module);
    // A user's operator may throw.
    function_->setUWTableKind(llvm::UWTableKind::Default);
    call_ = function_->getArg(0);
    call_->setName("call");
  }

  void write() {
    ir_.SetInsertPoint(new_block("resume"));
    cursor_ = ir_.CreateAlloca(ir_.getPtrTy(), nullptr, "operation");
    copy_ = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), Blueprint::words), nullptr, "bound");
    ir_.CreateStore(ir_.CreateLoad(ir_.getPtrTy(), field(call_, offsetof(engine::Call, next)), "next"),
                    cursor_);

    std::vector<std::uint32_t> labels;
    for (const Blueprint::Node& node : blueprint_.nodes) {
      const bool reached = node.performs || node.streams || node.opcode == engine::Opcode::end;
      if (reached) labels.push_back(static_cast<std::uint32_t>(blocks_.size()));
      blocks_.push_back(reached ? new_block(node.name) : nullptr);
    }
    go_to_one_of(labels);
    for (const std::uint32_t label : labels) {
      ir_.SetInsertPoint(blocks_[label]);
      write_node(blueprint_.nodes[label]);
    }
  }

 private:
  llvm::BasicBlock* new_block(const std::string& name) {
    return llvm::BasicBlock::Create(ir_.getContext(), name, function_);
  }

  llvm::Value* field(llvm::Value* object, std::size_t offset) {
    return ir_.CreateConstInBoundsGEP1_64(ir_.getInt8Ty(), object, offset);
  }

  llvm::Value* operation() { return ir_.CreateLoad(ir_.getPtrTy(), cursor_); }

  void go_to_one_of(const std::vector<std::uint32_t>& labels) {
    llvm::Value* label =
        ir_.CreateLoad(ir_.getInt32Ty(), field(operation(), offsetof(engine::Operation, label)), "label");
    llvm::SwitchInst* choice = ir_.CreateSwitch(label, blocks_[labels.back()]);
    for (std::size_t i = 0; i + 1 < labels.size(); ++i)
      choice->addCase(ir_.getInt32(labels[i]), blocks_[labels[i]]);
  }

  llvm::Value* constant(Progress why) { return ir_.getInt8(static_cast<std::uint8_t>(why)); }

  void pause(llvm::Value* why) {
    ir_.CreateStore(operation(), field(call_, offsetof(engine::Call, next)));
    ir_.CreateRet(why);
  }

  void pause_unless(llvm::Value* condition, llvm::Value* why, const std::string& paused_name,
                    const std::string& onward_name) {
    llvm::BasicBlock* paused = new_block(paused_name);
    llvm::BasicBlock* onward = new_block(onward_name);
    ir_.CreateCondBr(condition, onward, paused);
    ir_.SetInsertPoint(paused);
    pause(why);
    ir_.SetInsertPoint(onward);
  }

  void bind(const Blueprint::Node& node) {
    for (std::size_t word = 0; word < Blueprint::words; ++word) {
      const std::size_t offset = word * sizeof(std::uint64_t);
      const std::optional<std::uint64_t>& constant = node.constants[word];
      const bool is_link = offset == offsetof(engine::Operation, port);
      const bool is_pointer = is_link || offset == offsetof(engine::Operation, parts) ||
                              offset == offsetof(engine::Operation, route);
      llvm::Type* type = is_pointer ? static_cast<llvm::Type*>(ir_.getPtrTy()) : ir_.getInt64Ty();
      llvm::Value* value = constant ? static_cast<llvm::Value*>(ir_.getInt64(*constant))
                                    : ir_.CreateLoad(type, field(operation(), offset),
                                                     node.name + (is_link ? ".link" : ".binding"));
      ir_.CreateStore(value, field(copy_, offset));
    }
  }

  void write_node(const Blueprint::Node& node) {
    if (node.opcode == engine::Opcode::end) return pause(constant(Progress::done));
    if (!node.performs) return pause(constant(Progress::long_step));
    if (node.streams) {
      llvm::Value* streamed =
          ir_.CreateLoad(ir_.getInt8Ty(), field(operation(), offsetof(engine::Operation, streamed)));
      llvm::Value* stays = ir_.CreateCall(module_.getFunction("tutti_stays_compiled"), {call_, operation()});
      pause_unless(ir_.CreateOr(ir_.CreateIsNull(streamed), stays), constant(Progress::long_step),
                   node.name + ".long", node.name + ".compiled");
    }
    bind(node);
    const char* primitive =
        (node.routed ? routed_primitives : primitives)[static_cast<std::size_t>(node.opcode)];
    llvm::Value* progress = ir_.CreateCall(
        module_.getFunction(primitive), {call_, copy_, ir_.getInt32(static_cast<std::uint32_t>(node.form))});
    pause_unless(ir_.CreateICmpEQ(progress, constant(Progress::done)), progress, node.name + ".waiting",
                 node.name + ".done");
    ir_.CreateStore(field(operation(), sizeof(engine::Operation)), cursor_);
    go_to_one_of(node.successors);
  }

  const Blueprint& blueprint_;
  llvm::Module& module_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;
  llvm::Value* call_ = nullptr;
  llvm::Value* cursor_ = nullptr;
  llvm::Value* copy_ = nullptr;
  std::vector<llvm::BasicBlock*> blocks_;
};

}  // namespace

llvm::Module* generate(const Blueprint& blueprint, llvm::LLVMContext& context) {
  std::unique_ptr<llvm::Module> module = load_primitives(blueprint, context);
  Generator(blueprint, *module).write();
  return module.release();
}

}  // namespace tutti::compiler
