/* Gives the archive the bounds of its own zeroed variables, which src/lib/core/recorder.c measures.
 * The names are made local afterwards, so the program's are undisturbed. */
SECTIONS {
    .bss 0 : {
        __bss_start = .;
        *(.bss)
        *(.bss.*)
        _end = .;
    }
}
