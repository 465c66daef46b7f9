file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS GraphSegSlicer/*.py)
slicerMacroBuildScriptedModule(
  NAME GraphSeg
  SCRIPTS GraphSeg.py ${scripts}
  RESOURCES Resources/Icons/GraphSeg.png
  WITH_GENERIC_TESTS
  )
