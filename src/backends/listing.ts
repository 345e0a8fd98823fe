// Reads a mounted folder's tree once, for every check that needs it.
import { constants, type Dirent } from "node:fs";
import { access, readdir } from "node:fs/promises";

export type Listing = {
  /** The entries of each folder, by its path on the host. */
  folders: Map<string, Dirent[]>;
  /** Folders that this user may not enter. */
  closed: string[];
  /** Even in a read-only mount, a socket connects and a named pipe takes writes. */
  channel?: string;
};

const SLASH = Buffer.from("/");

/** Paths are bytes, as a name may be. Links are not followed. */
async function read(folder: Buffer, listing: Listing): Promise<void> {
  let entries: Dirent[];
  try {
    // Latin-1 keeps each byte. Bun gives no types with the encoding "buffer".
    entries = await readdir(folder, { withFileTypes: true, encoding: "latin1" });
  } catch (error) {
    // A space can open what it can name in a folder that it may enter, even if nobody may list it.
    const refusal = await access(folder, constants.X_OK).catch(({ code }) => code);
    if (refusal === "EACCES") listing.closed.push(String(folder));
    else if (refusal !== "ENOENT")
      listing.channel ??= `${folder} cannot be checked for sockets (${(error as NodeJS.ErrnoException).code})`;
    return;
  }
  const folders: Buffer[] = [];
  for (const entry of entries) {
    if (entry.isDirectory()) folders.push(Buffer.concat([folder, SLASH, Buffer.from(entry.name, "latin1")]));
    if (/[^ -~]/.test(entry.name)) entry.name = String(Buffer.from(entry.name, "latin1"));
  }
  listing.folders.set(String(folder), entries);
  const channel = entries.find((entry) => entry.isSocket() || entry.isFIFO());
  if (channel) listing.channel ??= `${folder}/${channel.name} is a socket or named pipe, which leads out of the space`;
  await Promise.all(folders.map((inner) => read(inner, listing)));
}

export async function listTree(folder: string): Promise<Listing> {
  const listing: Listing = { folders: new Map(), closed: [] };
  await read(Buffer.from(folder), listing);
  return listing;
}
