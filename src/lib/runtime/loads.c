/* The system's libraries are left to the command, and so are most that have a build id, so that
 * neither costs a system call here. */
#include "lib/runtime/loads.h"

#include "common/format/frame.h"
#include "lib/core/catalogue.h"
#include "lib/core/exports.h"
#include "lib/core/own_stack.h"
#include "lib/core/recorder.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"
#include "lib/core/unwind/debug_tables.h"
#include "lib/core/unwind/glue.h"
#include "lib/core/unwind/image_path.h"
#include "lib/core/unwind/module_ids.h"
#include "lib/runtime/handover.h"
#include "lib/runtime/interpreters.h"

#include <fcntl.h>
#include <unistd.h>

/* The run keeps no more than this open. */
enum {
    MAX_FILES_SENT = 256
};

/* False for a library that is loaded again, and past the limit. */
static bool module_is_new(uint32_t id)
{
    static uint32_t seen[MAX_FILES_SENT] SPARSE;
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (seen[i] == id)
            return false;
    if (id == FRAME_MODULE_NONE || count == MAX_FILES_SENT)
        return false;
    seen[count++] = id;
    return true;
}

/* Closing any other kind of descriptor would drop the program's fcntl() locks on the file. */
static void file_send(const struct elf_image *image)
{
    if (!handover_is_offered() || !sandbox_allows(SYS_close))
        return;
    struct module_identity identity;
    struct image_path *path = image_path_claim(image, true, &identity);
    int file = path ? open(image_name(image), O_PATH | O_CLOEXEC) : -1;
    if (file >= 0) {
        struct module_entry entry = catalogue_module_entry(&identity);
        struct iovec parts[HANDOVER_MAX_PARTS] = {{&entry, sizeof entry}};
        catalogue_text(&parts[1], identity.path);
        handover_send(HANDOVER_LIBRARY, file, parts, HANDOVER_MAX_PARTS);
        close(file);
    }
    if (path)
        image_path_release(path);
}

static void library_save(void *code)
{
    struct elf_image image;
    if (!image_find((uintptr_t)code, &image))
        return;
    module_ids_unpin(&image);
    if (!registry_is_current() || !catalogue_is_roomy() || sandbox_has_unseen_filter() ||
        !module_is_new(module_ids_pin(&image)))
        return;
    file_send(&image);
    if (!image_has_eh_frame(&image))
        debug_tables_prefetch(&image);
}

/* dlopen() only appends to the loader's list, and the first call comes before any constructor. */
static bool came_with_program(const struct link_map *module)
{
    static size_t initial_count;
    size_t index = 0;
    for (const struct link_map *earlier = module->l_prev; earlier; earlier = earlier->l_prev)
        index++;
    if (initial_count == 0)
        for (initial_count = index; module; module = module->l_next)
            initial_count++;
    return index < initial_count;
}

static bool is_systems(const char *path)
{
    return strncmp(path, "/usr/", strlen("/usr/")) == 0 ||
           strncmp(path, "/lib/", strlen("/lib/")) == 0 ||
           strncmp(path, "/lib64/", strlen("/lib64/")) == 0;
}

static bool library_needs_saving(const void *code, bool is_initial)
{
    struct elf_image image;
    if (!image_find((uintptr_t)code, &image))
        return false;
    return image_build_id(&image).at == NULL ||
           (!is_initial && (handover_is_offered() || !image_has_eh_frame(&image)));
}

void *loads_note(const void *code)
{
    const struct link_map *module = module_of(code);
    if (module == NULL)
        return NULL;
    bool is_initial = came_with_program(module);
    if (recorder.region != NULL && module->l_name[0] != '\0' && !is_systems(module->l_name) &&
        library_needs_saving(code, is_initial))
        own_stack_call(library_save, (void *)code);
    if (recorder.region != NULL && !is_initial)
        interpreters_find_in(module);
    return is_initial ? NULL : export_find_in(module, "__gmon_start__");
}
