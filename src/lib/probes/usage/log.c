#include "lib/probes/usage/log.h"

#include "lib/core/record_builder.h"
#include "lib/core/sites.h"
#include "lib/core/slot.h"

TACHO_CATEGORY(category, "Usage", TACHO_COLOR_GREY);

#define THREAD_FIELDS                                                                            \
    TACHO_DOUBLE("load", .label = "CPU", .format = TACHO_FORMAT_PERCENTAGE),                     \
        TACHO_DURATION("period", .label = "Over"), TACHO_DURATION("user", .label = "User time"), \
        TACHO_DURATION("system", .label = "System time"),                                        \
        TACHO_U64("minor_faults", .label = "Minor faults"),                                      \
        TACHO_U64("major_faults", .label = "Major faults"),                                      \
        TACHO_U64("voluntary_switches", .label = "Voluntary switches"),                          \
        TACHO_U64("forced_switches", .label = "Forced switches")

TACHO_MARKER_TYPE(thread_type,
                  ("Thread usage", .table_label = "{load} CPU", .locations = TACHO_LOCATION_TABLE),
                  THREAD_FIELDS);
TACHO_MARKER_TYPE(process_type,
                  ("Process usage", .table_label = "{load} CPU, {resident}",
                   .locations = TACHO_LOCATION_TABLE),
                  THREAD_FIELDS,
                  TACHO_U64("resident", .label = "Resident", .format = TACHO_FORMAT_BYTES),
                  TACHO_U64("anonymous", .label = "Anonymous", .format = TACHO_FORMAT_BYTES));
TACHO_MARKER_TYPE(load_type, ("Track"), TACHO_DOUBLE("value", .format = TACHO_FORMAT_PERCENTAGE));
TACHO_MARKER_TYPE(memory_type, ("Track"),
                  TACHO_DOUBLE("value", .format = TACHO_FORMAT_BYTES, .color = TACHO_COLOR_ORANGE));

_Static_assert((int)thread_type_values_ == USAGE_THREAD_FIELDS &&
                   (int)process_type_values_ == USAGE_PROCESS_FIELDS,
               "the types have the fields of common/format/usage.h");

#define USAGE_SITE(variable, kind, name, type)                                                \
    static tacho_site_ variable = {0,    sizeof(tacho_site_), kind,   SITE_IS_USAGE, 0, name, \
                                   NULL, &category,           &(type)}

USAGE_SITE(thread_site, TACHO_SITE_MARKER_, "Thread usage", thread_type);
USAGE_SITE(process_site, TACHO_SITE_MARKER_, "Process usage", process_type);
USAGE_SITE(user_site, TACHO_SITE_GAUGE_, "User CPU", load_type);
USAGE_SITE(system_site, TACHO_SITE_GAUGE_, "System CPU", load_type);
USAGE_SITE(memory_site, TACHO_SITE_GAUGE_, USAGE_RESIDENT_NAME, memory_type);

/* What is written after it, up to CHANNEL_SMALL_RECORD_BYTES in all, is in the same block. */
static void owner_write(struct channel *channel, const struct live_thread *thread)
{
    struct thread_identity identity;
    slot_read_identity(thread->slot, &identity);
    channel_reserve(channel, CHANNEL_SMALL_RECORD_BYTES);
    channel_write_identity(channel, &identity);
}

static void event_write(struct channel *channel, tacho_site_ *site, const tacho_value *values,
                        size_t count)
{
    uint32_t id = site_admit(site, NULL);
    if (id == 0)
        return;
    struct record_builder builder;
    builder_init(&builder);
    builder_uint(&builder, id);
    builder_values(&builder, values, count);
    builder_write(&builder, channel, RECORD_MARK, recorder_now());
}

static tacho_value load_of(const struct counts *used, uint64_t cpu_ns)
{
    return tacho_double((double)cpu_ns / (double)used->of[USAGE_PERIOD_NS]);
}

static void reading_write(struct channel *channel, tacho_site_ *site, const struct counts *used)
{
    tacho_value values[USAGE_PROCESS_FIELDS];
    values[USAGE_LOAD] = load_of(used, used->of[USAGE_USER_NS] + used->of[USAGE_SYSTEM_NS]);
    for (size_t field = USAGE_PERIOD_NS; field < site->type->field_count; field++)
        values[field] = field <= USAGE_SYSTEM_NS ? tacho_duration((int64_t)used->of[field])
                                                 : tacho_uint(used->of[field]);
    event_write(channel, site, values, site->type->field_count);
}

static void gauge_write(struct channel *channel, tacho_site_ *site, tacho_value level)
{
    event_write(channel, site, &level, 1);
}

void usage_log_thread(struct channel *channel, const struct live_thread *thread,
                      const struct counts *used)
{
    owner_write(channel, thread);
    reading_write(channel, &thread_site, used);
}

void usage_log_process(struct channel *channel, const struct live_thread *thread,
                       const struct counts *used)
{
    owner_write(channel, thread);
    reading_write(channel, &process_site, used);
    gauge_write(channel, &user_site, load_of(used, used->of[USAGE_USER_NS]));
    gauge_write(channel, &system_site, load_of(used, used->of[USAGE_SYSTEM_NS]));
    if (used->of[USAGE_RESIDENT_BYTES] != 0)
        gauge_write(channel, &memory_site, tacho_double((double)used->of[USAGE_RESIDENT_BYTES]));
}
