# Runs at every build, with SOURCE and BUILD set. Writes the commit to commit.cc, which changes only with it,
# and the commit's time to commit-time, which dates the files in the packages.

# `git archive` fills this file in.
file(READ ${SOURCE}/package/archived-commit head)
set(changes "")
find_program(git git)
if(git AND EXISTS ${SOURCE}/.git)
  execute_process(COMMAND ${git} log -1 --no-show-signature "--format=%H %ct"
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE head)
  # Untracked files count, because the build takes every source that it finds.
  execute_process(COMMAND ${git} --no-optional-locks status --porcelain --untracked-files=normal
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE changes)
endif()

set(commit unknown)
set(time 0)
if(head MATCHES "^([0-9a-f]+) ([0-9]+)")
  set(commit ${CMAKE_MATCH_1})
  set(time ${CMAKE_MATCH_2})
  if(NOT changes STREQUAL "")
    string(APPEND commit -dirty)
  endif()
endif()

file(CONFIGURE OUTPUT ${BUILD}/commit.cc CONTENT [[
#include "cmd/commit.h"

const char* muster::built_commit() { return "@commit@"; }
]])
file(CONFIGURE OUTPUT ${BUILD}/commit-time CONTENT "@time@\n")
