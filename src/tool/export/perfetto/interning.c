/* An iid is its object's index plus 1. A frame of Perfetto's is a place: see tool/export/places.h.
 */
#include "tool/export/perfetto/interning.h"

#include "tool/export/places.h"

#include <stdbool.h>

struct interning {
    struct message_stream *messages;
    GHashTable *written; /* a set of the model's objects */
    GPtrArray *places;   /* for each frame written, a stack that ends in it */
};

Perfetto__Packet packet_make(uint32_t sequence_flags)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.sequence_id = 1;
    packet.has_sequence_flags = sequence_flags != 0;
    packet.sequence_flags = sequence_flags;
    return packet;
}

void packet_write(struct message_stream *messages, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.packet = packet;
    message_write(messages, &trace.base);
}

struct interning *interning_new(struct message_stream *messages)
{
    struct interning *interning = g_new(struct interning, 1);
    *interning = (struct interning){messages, g_hash_table_new(NULL, NULL), g_ptr_array_new()};
    Perfetto__Packet first = packet_make(SEQUENCE_BEGINS);
    packet_write(messages, &first);
    return interning;
}

static bool is_new(struct interning *interning, const void *object)
{
    return g_hash_table_add(interning->written, (void *)object);
}

static void data_write(struct interning *interning, Perfetto__InternedData *data)
{
    Perfetto__Packet packet = packet_make(SEQUENCE_USES_INTERNING);
    packet.interned_data = data;
    packet_write(interning->messages, &packet);
}

static Perfetto__Text text_make(uint64_t iid, const char *text)
{
    Perfetto__Text message = PERFETTO__TEXT__INIT;
    message.iid = iid;
    message.text = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    return message;
}

uint64_t intern_category(struct interning *interning, const struct category *category)
{
    uint64_t iid = category->index + 1;
    if (!is_new(interning, category))
        return iid;
    Perfetto__Text name = text_make(iid, category->name);
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.category = &name;
    data_write(interning, &data);
    return iid;
}

uint64_t intern_site(struct interning *interning, const struct site *site)
{
    uint64_t iid = site->index + 1;
    if (!is_new(interning, site))
        return iid;
    Perfetto__Text name = text_make(iid, site->name);
    Perfetto__SourceLocation location = PERFETTO__SOURCE_LOCATION__INIT;
    location.iid = iid;
    location.file = (char *)site->file;
    location.line = site->line;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.event_name = &name;
    data.source_location = &location;
    data_write(interning, &data);
    return iid;
}

/* Perfetto puts a slash before the path of a mapping. */
static const char *relative_path(const struct module *module)
{
    return module ? module->path + (module->path[0] == '/') : "[none]";
}

/* Symbols find their mapping only if it has a build id, so one without gets a single 0. */
static GByteArray *build_id_new(const struct module *module)
{
    GByteArray *bytes = g_byte_array_new();
    for (const char *at = module && *module->build_id ? module->build_id : "00"; at[0] && at[1];
         at += 2) {
        uint8_t byte = g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1]);
        g_byte_array_append(bytes, &byte, 1);
    }
    return bytes;
}

/* The first iid is for frames that have no module. */
static uint64_t intern_module(struct interning *interning, const struct module *module)
{
    uint64_t iid = module ? module->index + 2 : 1;
    if (!is_new(interning, module))
        return iid;
    g_autoptr(GByteArray) bytes = build_id_new(module);
    Perfetto__Text build_id = text_make(iid, "");
    build_id.text = (ProtobufCBinaryData){bytes->len, bytes->data};
    Perfetto__Text path = text_make(iid, relative_path(module));
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT;
    mapping.iid = mapping.build_id_iid = mapping.path_iid = iid;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.build_id = &build_id;
    data.mapping_path = &path;
    data.mapping = &mapping;
    data_write(interning, &data);
    return iid;
}

static uint64_t intern_place(struct interning *interning, const GPtrArray *place,
                             const struct stack *stack)
{
    const struct frame *first = place->pdata[0];
    uint64_t iid = first->index + 1;
    if (!is_new(interning, first))
        return iid;
    const struct function *function =
        ((const struct frame *)place->pdata[place->len - 1])->function;
    Perfetto__Text name = text_make(function->index + 1, function->name);
    Perfetto__Frame frame = PERFETTO__FRAME__INIT;
    frame.iid = iid;
    frame.function_name_iid = name.iid;
    frame.mapping_iid = intern_module(interning, function->module);
    frame.address = first->address;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.function_name = is_new(interning, function) ? &name : NULL;
    data.frame = &frame;
    data_write(interning, &data);
    if (function->module)
        g_ptr_array_add(interning->places, (void *)stack);
    return iid;
}

uint64_t intern_stack(struct interning *interning, const struct stack *stack)
{
    uint64_t iid = stack->index + 1;
    if (!is_new(interning, stack))
        return iid;
    g_autofree uint64_t *frames = g_new(uint64_t, stack->depth);
    g_autoptr(GPtrArray) place = g_ptr_array_new();
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT;
    callstack.iid = iid;
    callstack.frame_iids = frames + stack->depth;
    for (const struct stack *rest = stack; place_next(&rest, place); stack = rest) {
        *--callstack.frame_iids = intern_place(interning, place, stack);
        callstack.n_frame_iids++;
    }
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.callstack = &callstack;
    data_write(interning, &data);
    return iid;
}

static void symbols_write(struct interning *interning, const GPtrArray *place)
{
    g_autofree Perfetto__Line *lines = g_new(Perfetto__Line, place->len);
    g_autofree Perfetto__Line **list = g_new(Perfetto__Line *, place->len);
    for (guint i = 0; i < place->len; i++) {
        const struct frame *frame = place->pdata[i];
        list[i] = &lines[i];
        perfetto__line__init(&lines[i]);
        lines[i].function = (char *)frame->function->name;
        lines[i].file = (char *)frame->file;
        lines[i].line = frame->line;
    }
    const struct frame *real = place->pdata[place->len - 1];
    Perfetto__AddressSymbols address = PERFETTO__ADDRESS_SYMBOLS__INIT;
    address.address = real->address;
    address.n_lines = place->len;
    address.lines = list;

    g_autofree char *path = g_strconcat("/", relative_path(real->function->module), NULL);
    g_autoptr(GByteArray) build_id = build_id_new(real->function->module);
    Perfetto__ModuleSymbols symbols = PERFETTO__MODULE_SYMBOLS__INIT;
    symbols.path = path;
    symbols.build_id = (ProtobufCBinaryData){build_id->len, build_id->data};
    symbols.symbols = &address;
    Perfetto__Packet packet = packet_make(0);
    packet.module_symbols = &symbols;
    packet_write(interning->messages, &packet);
}

/* A packet without a time is read at the latest time so far, and symbols must follow their frames.
 */
void interning_finish(struct interning *interning)
{
    g_autoptr(GPtrArray) place = g_ptr_array_new();
    for (guint i = 0; i < interning->places->len; i++) {
        const struct stack *stack = interning->places->pdata[i];
        place_next(&stack, place);
        symbols_write(interning, place);
    }
    g_ptr_array_unref(interning->places);
    g_hash_table_unref(interning->written);
    g_free(interning);
}
