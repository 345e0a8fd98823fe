// Base64 for hosts and browsers alike. Node's own is many times faster, so it is used where there is one.
const native = (globalThis as Partial<typeof globalThis>).Buffer;

/** A call takes only so many arguments. */
const PIECE = 0x4000;

export function toBase64({ buffer, byteOffset, byteLength }: ArrayBufferView): string {
  if (native) return native.from(buffer, byteOffset, byteLength).toString("base64");
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  let binary = "";
  for (let at = 0; at < byteLength; at += PIECE) binary += String.fromCharCode(...bytes.subarray(at, at + PIECE));
  return btoa(binary);
}

export function fromBase64(text: string): Uint8Array {
  if (native) return new Uint8Array(native.from(text, "base64"));
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
