cmake_minimum_required(VERSION 3.16.3...3.19.7)
project(GraphSeg)

# The Extensions Index reads these addresses as plain text, so they hold no variable. They stand in for the public
# ones; docs/development.md says what publishing needs.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerGraphSeg")
set(EXTENSION_ICONURL "https://example.org/SlicerGraphSeg/GraphSegExtension/Resources/Icons/GraphSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerGraphSeg/Resources/Screenshots/abdomen.png https://example.org/SlicerGraphSeg/Resources/Screenshots/plan.png")
set(EXTENSION_CONTRIBUTORS "The GraphSeg contributors")
set(EXTENSION_DESCRIPTION "Segment the liver and the abdomen in CT, correct by clicking, and train on a few examples. Research software.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(GraphSegExtension)

# The macro installs only what lies below the folder that calls it, so the library is listed from here.
file(GLOB_RECURSE library RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS GraphSegLib/*.py)
slicerMacroBuildScriptedModule(NAME GraphSegLib SCRIPTS ${library}
  RESOURCES GraphSegLib/model/bundled/liver.gsm GraphSegLib/model/bundled/abdomen.gsm
    GraphSegLib/model/bundled/couinaud.gsm LICENSE)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
