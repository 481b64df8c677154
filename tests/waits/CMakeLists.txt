# One program, built in each way that changes how its frames are found. See e2e/test_waits.py.

function(add_wait_frames name)
  add_executable(wait_frames_${name} frames.c)
  target_compile_options(wait_frames_${name} PRIVATE -g ${ARGN})
  target_link_libraries(wait_frames_${name} PRIVATE tacho_options)
endfunction()

add_wait_frames(O0 -O0)
add_wait_frames(O2 -O2 -fomit-frame-pointer)
add_wait_frames(O2_frame_pointers -O2 -fno-omit-frame-pointer)
add_wait_frames(O0_hardened -O0 -fstack-clash-protection -fstack-protector-all)
add_wait_frames(O2_hardened -O2 -fno-omit-frame-pointer -fstack-clash-protection)
