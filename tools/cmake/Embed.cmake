# tutti_embed(TARGET FUNCTION BASE FILE...): adds to TARGET a generated definition of
#
#   std::map<std::string_view, std::string_view> FUNCTION();
#
# which maps each FILE's path, relative to the folder BASE, to its bytes. They are aligned to 16 and
# followed by a zero. FUNCTION is qualified by its namespace. The files may themselves be generated.
function(tutti_embed target function base)
  string(MAKE_C_IDENTIFIER ${function} stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cpp)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/WriteEmbedded.cmake)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFUNCTION=${function} -DBASE=${base} "-DFILES=${ARGN}"
            -P ${script}
    DEPENDS ${ARGN} ${script}
    COMMENT "Embedding the files of ${function}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
