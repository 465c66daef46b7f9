cmake_minimum_required(VERSION 3.16.3...3.19.7)
project(GraphSeg)

# Whoever submits the extension to Slicer's index gives the address that the repository is served from.
set(GraphSeg_URL "https://example.org/GraphSeg" CACHE STRING "Where this repository's files are published")
set(EXTENSION_HOMEPAGE "${GraphSeg_URL}")
set(EXTENSION_CONTRIBUTORS "The GraphSeg contributors")
set(EXTENSION_DESCRIPTION "Segment CT in seconds, correct with pins, and train on a few examples. Research software.")
set(EXTENSION_ICONURL "${GraphSeg_URL}/GraphSegExtension/Resources/Icons/GraphSeg.png")
set(EXTENSION_SCREENSHOTURLS "${GraphSeg_URL}/Resources/Screenshots/segment.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(GraphSegExtension)

# The macro installs only what lies below the folder that calls it, so the library is listed from here.
file(GLOB_RECURSE library RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS GraphSegLib/*.py)
slicerMacroBuildScriptedModule(NAME GraphSegLib SCRIPTS ${library}
  RESOURCES GraphSegLib/model/bundled/liver.gsm GraphSegLib/model/bundled/abdomen.gsm
    GraphSegLib/model/bundled/couinaud.gsm)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
