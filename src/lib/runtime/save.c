/* Lets a program write its own recording. */
#include "lib/core/registry.h"
#include "lib/core/status.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/service.h"
#include "lib/runtime/snapshot_file.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <tacho/snapshots.h>

/* Returns NULL, or the cause of the failure. */
static const char *save(const char *path)
{
    if (!registry_owns_region())
        return "nothing has been recorded; call tacho_start() first";
    /* The rename would replace a device, a pipe or a link. */
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a regular file; name one, or a new path";

    service_check_now();
    status_update();
    int error = snapshot_file_write(&(struct snapshot_file){.path = path, .max_bytes = UINT64_MAX});
    return error != 0 ? strerrordesc_np(error) : NULL;
}

int tacho_save(const char *path)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    path = path != NULL ? path : "";
    const char *cause = path[0] != '\0' ? save(path) : "the path is empty; name a file";
    if (cause != NULL)
        runtime_fail("cannot save to '%.200s': %s", path, cause);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return cause != NULL ? -1 : 0;
}
