"""Stacks through a library whose program headers lie far into the file, as BOLT leaves them."""

import struct

import pytest
from export_readers import export_folded
from test_heap_allocators import compile_c, library_of

LIBRARY = """#include <time.h>
KEPT void spin(void) { for (volatile int i = 0; i < 1000000; i++); }
KEPT void nap(void) { for (int i = 0; i < 6; i++) usleep(50000); }
KEPT int work(void) { while (clock() < 200000) spin(); nap(); return malloc(1 << 20) == NULL; }
"""
HOST = """int main(void) {
    volatile int status = ((int (*)(void))dlsym(dlopen("LIBRARY", RTLD_NOW), "work"))();
    return status;
}"""


def headers_move(path):
    data = bytearray(path.read_bytes())
    offset, entry_bytes, count = struct.unpack_from("<Q14xHH", data, 32)
    table = data[offset:][: entry_bytes * count]
    data += bytes(-len(data) % 8)
    struct.pack_into("<Q", data, 32, len(data))
    path.write_bytes(data + table)


def callers_of(tacho, recording, function, *flags):
    stacks = [frames for frames, _ in export_folded(tacho, recording, *flags) if function in frames]
    # A sample in the kernel has only a copy of the stack's top, which a signal's frame can fill.
    stacks = [frames for frames in stacks if frames[0] != "[stack unreadable]"]
    return {tuple(frames[: frames.index(function)][-2:]) for frames in stacks}


@pytest.mark.parametrize("place", ["linked", "loaded"])
def test_stacks_pass_through_it(tacho, place):
    library = library_of(tacho, "libmoved.so.c", LIBRARY, "-O2")
    flags = ("-Wl,--no-as-needed", library) * (place == "linked")
    program = compile_c(tacho, "host.c", HOST.replace("LIBRARY", str(library)), *flags)
    headers_move(library)
    recording = tacho.record(program, settings="heap=on,wall=on,service=on")
    assert callers_of(tacho, recording, "spin") == {("main", "work")}
    assert callers_of(tacho, recording, "nap", "--view", "wall") == {("main", "work")}
    assert {it[-1] for it in callers_of(tacho, recording, "work", "--view", "heap")} == {"main"}


def test_and_from_outside(tacho):
    text = """KEPT void spin(void) { for (volatile int i = 0; i < 1000000; i++); }
        KEPT int work(void) { puts("ready"), fflush(stdout); for (;;) spin(); }"""
    library = library_of(tacho, "libmoved.so.c", text)
    program = compile_c(tacho, "host.c", "int main(void) { return work() + 1; }", library)
    headers_move(library)
    process = tacho.start_program(program)
    assert process.stdout.readline() == "ready\n"
    tacho("record", process.pid, "--duration", "500ms", "-o", "r.tacho")
    assert callers_of(tacho, "r.tacho", "spin") == {("main", "work")}
