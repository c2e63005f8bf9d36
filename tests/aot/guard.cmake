# Usage: cmake -DTREE=SOURCE-FOLDER -DCOPY=FOLDER -P guard.cmake
# The guard of generated code follows the layout and the protocol, with nothing to remember, and ignores comments.
include(${TREE}/tools/cmake/ProtocolHash.cmake)
tutti_protocol_hash(original ${TREE})

# check_edit(FILE OLD NEW EXPECTED): whether the hash is "the same" or "another" after that replacement.
function(check_edit file old new expected)
  file(REMOVE_RECURSE ${COPY})
  file(COPY ${TREE}/compiler/include ${TREE}/compiler/backends DESTINATION ${COPY}/compiler)
  file(READ ${COPY}/compiler/${file} before)
  string(REPLACE "${old}" "${new}" after "${before}")
  file(WRITE ${COPY}/compiler/${file} "${after}")
  tutti_protocol_hash(edited ${COPY})
  set(found another)
  if(edited STREQUAL original)
    set(found "the same")
  endif()
  if(after STREQUAL before OR NOT found STREQUAL expected)
    message(SEND_ERROR "with '${new}' for '${old}' in ${file}, the hash is ${found}")
  endif()
endfunction()

# This field fits the padding, so no size changes.
check_edit(include/tutti/port/state.hpp "bool unsettled;" "bool added; bool unsettled;" another)
check_edit(include/tutti/port/tcp.hpp "header_bytes + padded(bytes)" "padded(bytes)" another)
check_edit(include/tutti/engine.hpp "form == Form::before" "form == Form::after" another)
check_edit(backends/cpp/cpp.cpp "++op;" "op += 2;" another)
check_edit(include/tutti/engine.hpp "#pragma once" "#pragma once  // A comment.\n\n// Another." "the same")
