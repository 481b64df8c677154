/* Sites for names that are made at run time. The catalogue's index is the table of names. */
#include "lib/core/registry.h"
#include "lib/core/sites.h"

#include <tacho/totals.h>

/* By id. A site that has its id is never read any further, so the rest stays zero. */
static tacho_site_ named_sites[SITE_ID_LIMIT];

/* Has the id of no site, and so is switched off. */
static tacho_site_ no_site = {.id = SITE_ID_NONE};

tacho_site_ *tacho_total_site_(const char *name)
{
    struct live_thread *thread = thread_current();
    if (!registry_is_current())
        return &no_site;

    tacho_site_ site = {.size = sizeof site, .kind = TACHO_SITE_TOTAL_, .name = name ?: "(null)"};
    uint32_t id = site_admit(&site, thread);
    if (id == 0)
        return &no_site;
    /* Pairs with the acquire in site_id(). */
    if (site_id(&named_sites[id]) == 0)
        __atomic_store_n(&named_sites[id].id, id, __ATOMIC_RELEASE);
    return &named_sites[id];
}
