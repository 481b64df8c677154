// Reads the columns that src/tool/report/html/timeline/pack.c wrote.

class ColumnReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.at = 0;
  }

  /** Bit operators would stop at 32 bits. */
  uint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte > 127)) return value;
    }
  }

  int() {
    const value = this.uint();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  double() {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }
}

/** @type {(base64: string) => Promise<Uint8Array>} */
async function bytesInflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @type {(timeline: PackedTimeline) => Promise<Columns>} */
export async function columnsOpen(timeline) {
  const all = await bytesInflate(timeline.packed);
  let at = 0;
  const [shape, starts, lengths, labels, details, counts, fills, nodes, weights, levels, rest] =
    timeline.column_bytes.map((size) => new ColumnReader(all.subarray(at, (at += size))));
  const texts = new TextDecoder().decode(rest.bytes).split("\0");
  return { shape, starts, lengths, labels, details, counts, fills, nodes, weights, levels, texts };
}
