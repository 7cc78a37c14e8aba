# The image's programs: the server, and a client that links pillarize as any project can.
cmake_minimum_required(VERSION 3.25)
project(pillarize_image LANGUAGES C CXX)

set(PILLARIZE_CLI OFF)
set(PILLARIZE_PCL OFF)
add_subdirectory(.. pillarize)

add_executable(pillarize-example-client example_client.cpp)
target_link_libraries(pillarize-example-client PRIVATE pillarize::client pillarize::io)
install(TARGETS pillarize-example-client COMPONENT client)
