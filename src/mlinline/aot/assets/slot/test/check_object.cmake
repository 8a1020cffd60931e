# Finds the damage that no reference row can: in the weights of a unit that none of them activates.
file(SHA256 "${CMAKE_CURRENT_LIST_DIR}/../InlinerSizeModel.o" digest)
file(READ "${CMAKE_CURRENT_LIST_DIR}/../provenance.json" provenance)
if(NOT provenance MATCHES "\"InlinerSizeModel.o\": \"${digest}\"")
  message(FATAL_ERROR "InlinerSizeModel.o is not the object that provenance.json describes.")
endif()
