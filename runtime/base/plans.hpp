// What the compiler hands to the runtime, under the names by which the runtime uses it everywhere.
#pragma once

#include "compiler/plan/program.hpp"
#include "compiler/plan/type_names.hpp"

namespace tutti::runtime {

using compiler::cut_bytes;
using compiler::LinkBinding;
using compiler::name_of;
using compiler::Plan;
using compiler::Program;
using compiler::Reduction;
using compiler::Signature;
using engine::Form;
using engine::Opcode;
using engine::Transport;

}  // namespace tutti::runtime
