/* Compares the layout that Tacho finds for the Python that loads this library with the headers
 * that it was compiled against. */
#if __has_include(<Python.h>) /* the linter has no Python */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "common/interpreter/cpython/layout.h"

#define SAME(name, value)        \
    if (python->name != (value)) \
    wrong += printf("%s is %zu, not %zu\n", #name, (size_t)python->name, (size_t)(value)) > 0
#define AT(name, type, field) SAME(name, offsetof(type, field))

int offsets_wrong(const struct interpreter *interpreter);

int offsets_wrong(const struct interpreter *interpreter)
{
    const struct cpython *python = cpython_of(interpreter);
    int wrong = 0;
    SAME(minor, PY_MINOR_VERSION);
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
    AT(gil_holder, struct _gil_runtime_state, last_holder);
    AT(gil_locked, struct _gil_runtime_state, locked);
    AT(gil_locked + 16, struct _gil_runtime_state, cond);
    AT(thread_previous, PyThreadState, prev);
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_handle, PyThreadState, thread_id);
    AT(thread_serial, PyThreadState, id);
    AT(code_file, PyCodeObject, co_filename);
    AT(code_lines, PyCodeObject, co_linetable);
    AT(code_first_line, PyCodeObject, co_firstlineno);
    AT(object_type, PyObject, ob_type);
    AT(object_size, PyVarObject, ob_size);
    AT(object_size, PyASCIIObject, length);
    AT(type_name, PyTypeObject, tp_name);
    AT(bytes_data, PyBytesObject, ob_sval);
    AT(string_state, PyASCIIObject, state);
    SAME(string_ascii_data, sizeof(PyASCIIObject));
    SAME(string_wide_data, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION == 10
    AT(interpreter_threads, PyInterpreterState, tstate_head);
    AT(thread_frame, PyThreadState, frame);
    AT(cframe_previous, CFrame, previous);
    AT(frame_previous, PyFrameObject, f_back);
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_instruction, PyFrameObject, f_lasti);
    AT(frame_depth, PyFrameObject, f_stackdepth);
    AT(code_name, PyCodeObject, co_name);
    SAME(code_end, sizeof(PyCodeObject));
#else
    AT(interpreter_threads, PyInterpreterState, threads.head);
    AT(thread_tid, PyThreadState, native_thread_id);
    AT(thread_data_stack, PyThreadState, datastack_chunk);
    AT(thread_data_stack + 8, PyThreadState, datastack_top);
    AT(thread_data_stack + 16, PyThreadState, datastack_limit);
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_owner, _PyInterpreterFrame, owner);
    AT(code_name, PyCodeObject, co_qualname);
    AT(code_first_traceable, PyCodeObject, _co_firsttraceable);
    AT(code_end, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION <= 11
    AT(runtime_gil, _PyRuntimeState, ceval.gil);
#else
    AT(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if PY_MINOR_VERSION == 11
    AT(frame_entry_flag, _PyInterpreterFrame, is_entry);
#endif
#if PY_MINOR_VERSION <= 12
    AT(thread_cframe, PyThreadState, cframe);
    AT(thread_root_cframe, PyThreadState, root_cframe);
#else
    AT(interpreter_own_gil, PyInterpreterState, _gil);
    AT(thread_frame, PyThreadState, current_frame);
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#ifdef Py_GIL_DISABLED
    AT(frame_copy, _PyInterpreterFrame, tlbc_index);
    AT(code_copies, PyCodeObject, co_tlbc);
#else
    SAME(frame_copy, 0);
#endif
    return wrong;
}
#endif
