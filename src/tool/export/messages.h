/* Writes protocol buffers piece by piece. Messages of one type that follow each other read as one
 * whose repeated fields are joined, so no export is ever whole in memory. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdio.h>

struct message_stream {
    FILE *stream;
    GByteArray *packed;
};

struct message_stream message_stream_new(FILE *stream);
void message_stream_clear(struct message_stream *messages);

/* Leaves the message at the start of `packed`, and returns its size. */
size_t message_pack(struct message_stream *messages, const ProtobufCMessage *message);

/* A failed write shows in the stream. */
void message_write(struct message_stream *messages, const ProtobufCMessage *message);
