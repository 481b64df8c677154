/* What the symbol tests share. Each test has its own symbolizer and an empty working directory. */
#pragma once

#include "tool/symbols/symbols.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SYMBOLS_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

struct span {
    uint64_t start;
    uint64_t size_bytes;
};

extern struct resolver resolver;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
/* Starts again with a symbolizer that has loaded nothing. */
void fixture_reset(void);

/* Skips the test unless `present`; in CI, fails it. */
void require(bool present, const char *what);
void require_program(const char *name);

/* Runs a shell command that must succeed. Its output lasts until the end of the test. */
const char *shell(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Copies a subject to `name` in the working directory and identifies the copy. */
struct module_identity subject_copy(const char *subject, const char *name);
struct module_identity identify(const char *path);
const char *build_id_text(const char *path);
const char *libc_path(void);

/* As nm and readelf report them. */
struct span symbol_span(const char *path, const char *symbol);
struct span section_span(const char *path, const char *section);

struct resolved_address resolve_found(const struct module_identity *module, uint64_t address);
void assert_unnamed(const struct resolved_address *answer, const char *module, uint64_t start);
void assert_missing(const struct module_identity *module, uint64_t address);
/* Whether an address in `span` has these levels, outermost first and joined by ';'. '*' is a
 * wildcard. */
bool has_chain(const struct module_identity *module, struct span span, const char *chain);
