cmake_minimum_required(VERSION 3.16)
project(keel_user C)
find_package(Keel 0.1 REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(core_shared core.c)
target_link_libraries(core_shared Keel::keel)
add_executable(core_static core.c)
target_link_libraries(core_static Keel::keel_static)
