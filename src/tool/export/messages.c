#include "tool/export/messages.h"

struct message_stream message_stream_new(FILE *stream)
{
    return (struct message_stream){stream, g_byte_array_new()};
}

void message_stream_clear(struct message_stream *messages)
{
    g_byte_array_unref(messages->packed);
}

/* Packing to a ProtobufCBuffer instead would measure each message again at every level above it. */
size_t message_pack(struct message_stream *messages, const ProtobufCMessage *message)
{
    size_t size_bytes = protobuf_c_message_get_packed_size(message);
    if (size_bytes > messages->packed->len)
        g_byte_array_set_size(messages->packed, size_bytes);
    return protobuf_c_message_pack(message, messages->packed->data);
}

void message_write(struct message_stream *messages, const ProtobufCMessage *message)
{
    size_t size_bytes = message_pack(messages, message);
    fwrite_unlocked(messages->packed->data, 1, size_bytes, messages->stream);
}
