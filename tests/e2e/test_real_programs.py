"""The distribution's own programs, stripped and without frame pointers, under `tacho run`."""

import random
import re

from export_readers import export_folded

QUERY = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 800000)
    SELECT n * 7919 % 1009 AS bucket, count(DISTINCT printf('%x', n)), sum(n)
    FROM numbers GROUP BY bucket ORDER BY bucket
"""

C_FUNCTION = """
int mix{n}(const int *values, int count)
{{
    int sum = {n};
    for (int i = 0; i < count; i++)
        for (int j = i; j < count; j += {n} + 1)
            sum += values[i] > values[j] ? values[j] * {n} : sum / (values[i] | 1);
    return sum;
}}
"""


def profile(tacho, *command):
    """Checks that recording leaves the output alone and unwinds to the root; returns the stacks."""
    plain = tacho.run_program(*command, text=False)
    recorded = tacho("run", "-o", "real.tacho", "--", *command, text=False)
    assert plain.stdout and recorded.stdout == plain.stdout

    stacks = export_folded(tacho, "real.tacho")
    total = sum(count for _, count in stacks)
    cut = [(names, count) for names, count in stacks if names[0].startswith("[")]
    assert total >= 100
    assert sum(count for _, count in cut) <= total / 100, cut
    return stacks


def share(stacks, pattern):
    """The part of all samples that has a function with a matching name on its stack."""
    matching = (count for names, count in stacks if any(re.fullmatch(pattern, n) for n in names))
    return sum(matching) / sum(count for _, count in stacks)


def test_sqlite(tacho, require):
    stacks = profile(tacho, require("sqlite3"), ":memory:", QUERY)
    assert share(stacks, "sqlite3_step") > 0.9
    assert share(stacks, "__libc_start_main.*") > 0.9


def test_xz_with_threads(tacho, require, tmp_path):
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(5000)]
    (tmp_path / "words").write_text(" ".join(generator.choices(words, k=400_000)))

    stacks = profile(tacho, require("xz"), "--threads=3", "--block-size=512KiB", "-c", "words")

    assert share(stacks, "__libc_start_main.*") < 0.2, "the workers do the compressing"
    stripped = r"liblzma\.so[.\d]*\+0x[0-9a-f]+"
    assert share(stacks, stripped) > 0.8
    # Addresses are grouped by function: there are far fewer names than sampled instructions.
    assert len({names[-1] for names, _ in stacks if re.fullmatch(stripped, names[-1])}) < 60


def test_gcc_and_its_children(tacho, require, tmp_path):
    (tmp_path / "mix.c").write_text("".join(C_FUNCTION.format(n=n) for n in range(250)))
    stacks = profile(tacho, require("gcc"), "-O2", "-S", "-o", "-", "mix.c")
    assert share(stacks, r"toplev::main.*") > 0.8, "cc1, a child of gcc, does the compiling"
