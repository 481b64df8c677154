"""What the marker macros accept and refuse, under each compiler."""

import pytest
from support import SOURCE_DIR, run

COMPILERS = [
    ("gcc", "c", "c11"),
    ("clang", "c", "c11"),
    ("g++", "c++", "c++17"),
    ("clang++", "c++", "c++17"),
]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# A field, a value that suits it, and values that do not.
CASES = [
    ("I32", "1", ['"text"', "1.5", "&number", "tacho_now()"]),
    ("BOOL", "number > 1", ['"text"']),
    ("DOUBLE", "number", ['"1.5"']),
    ("POINTER", "&number", ["number"]),
    ("TIME", "tacho_now()", ["number"]),
    ("DURATION", "number", ["1.5", "tacho_now()"]),
    ("TEXT", '"text"', ["number", "&number", 'u"text"']),
    ("TEXT16", 'u"text"', ['"text"']),
    ("ANY", "tacho_int(1)", ["number"]),
]


@pytest.fixture(params=COMPILERS, ids=lambda compiler: compiler[0])
def check(request, require):
    program, language, standard = request.param
    command = [require(program), "-x", language, f"-std={standard}", "-fsyntax-only", *STRICT]

    def compile_statements(statements, *flags, status=0):
        types = "".join(f'TACHO_MARKER_TYPE(t_{f}, ("T"), TACHO_{f}("v"));\n' for f, _, _ in CASES)
        source = (
            f"#include <tacho.h>\n{types}void f(int number)\n{{\n(void)number;\n{statements}}}\n"
        )
        include = f"-I{SOURCE_DIR}/include"
        return run(*command, *flags, include, "-", input=source, status=status).stderr

    return compile_statements


@pytest.mark.parametrize("flags", [[], ["-DTACHO_DISABLE"]])
def test_values_that_suit_compile_without_a_warning(check, flags):
    statements = """
        TACHO_MARK_WITH("m", (.stack = TACHO_STACK_FULL, .phase = TACHO_PHASE_START));
        TACHO_MARK_PRINTF_WITH("m", (.take_stack = tacho_stack_capture(TACHO_STACK_FULL)), "%d", 1);
        TACHO_ZONE_WITH("z", (.context = 1));
        TACHO_GAUGE("g", 1.5);
        TACHO_COUNTER("c", number);
        static tacho_network_request request;
        TACHO_NETWORK_START("n", &request);
        TACHO_NETWORK_END("n", &request);
        TACHO_MARK_IPC("i", TACHO_IPC_SEND | TACHO_IPC_SYNC, number, 1);
        TACHO_MARK_IPC_WITH("i", (.name = "j"), TACHO_IPC_RECEIVE, number, 1);
    """
    for field, value, _ in CASES:
        statements += f'TACHO_MARK_DATA("m", t_{field}, {value});\n'
        statements += f'TACHO_ZONE_DATA("z", t_{field}, {value});\n'
    assert check(statements, *flags) == ""


def errors_with(text, output):
    return sum("error" in line and text in line for line in output.splitlines())


def test_each_wrong_value_is_an_error(check):
    wrong = [f'TACHO_MARK_DATA("m", t_{f}, {x});\n' for f, _, values in CASES for x in values]
    assert errors_with("does not suit the type", check("".join(wrong), status=1)) == len(wrong)


def test_a_wrong_count_or_format_is_an_error(check):
    statements = """
        TACHO_MARK_DATA("m", t_I32);
        TACHO_MARK_PRINTF("m", "%s", number);
    """
    output = check(statements, status=1)
    assert errors_with("one value for each field", output) == 1
    assert errors_with("Wformat", output) + errors_with("=format", output) == 1
