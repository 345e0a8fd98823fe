// The four formats that every provider takes. One bad image fails each later request of a conversation, so the bytes
// decide, and not the type that a guest claims.

export type Picture = { mimeType: string; isWhole: boolean; width: number; height: number };

const has = (bytes: Uint8Array, at: number, text: string): boolean =>
  String.fromCharCode(...bytes.subarray(at, at + text.length)) === text;

function jpegSize(view: DataView): { width: number; height: number } {
  let at = 2;
  // C0 to C2 begin the kinds of frame that decoders know.
  while (view.getUint16(at) < 0xffc0 || view.getUint16(at) > 0xffc2) at += 2 + view.getUint16(at + 2);
  return { width: view.getUint16(at + 7), height: view.getUint16(at + 5) };
}

function webpSize(bytes: Uint8Array, view: DataView): { width: number; height: number } {
  const bits = (at: number, shift: number, count: number): number =>
    (view.getUint32(at, true) >>> shift) & (2 ** count - 1);
  if (has(bytes, 12, "VP8X")) return { width: bits(24, 0, 24) + 1, height: bits(26, 8, 24) + 1 };
  if (has(bytes, 12, "VP8L")) return { width: bits(21, 0, 14) + 1, height: bits(21, 14, 14) + 1 };
  return { width: bits(26, 0, 14), height: bits(26, 16, 14) };
}

export function readPicture(bytes: Uint8Array): Picture | undefined {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const { length } = bytes;
  try {
    if (has(bytes, 0, "\x89PNG")) {
      const isWhole = has(bytes, length - 8, "IEND");
      return { mimeType: "image/png", isWhole, width: view.getUint32(16), height: view.getUint32(20) };
    }
    if (has(bytes, 0, "GIF8")) {
      const isWhole = has(bytes, length - 1, ";");
      return { mimeType: "image/gif", isWhole, width: view.getUint16(6, true), height: view.getUint16(8, true) };
    }
    if (has(bytes, 0, "\xff\xd8\xff")) {
      // Cameras append data of their own after the end marker.
      const isWhole = bytes.findLastIndex((byte, at) => byte === 0xd9 && bytes[at - 1] === 0xff) > length / 2;
      return { mimeType: "image/jpeg", isWhole, ...jpegSize(view) };
    }
    if (has(bytes, 0, "RIFF") && has(bytes, 8, "WEBP"))
      return { mimeType: "image/webp", isWhole: view.getUint32(4, true) + 8 <= length, ...webpSize(bytes, view) };
  } catch {
    // It ends inside its own header.
  }
  return undefined;
}
