// Loads the command's chunks with V8's code cache. Node's own (module.enableCompileCache) is missing in Node 20, and
// holds no function that was compiled at its first call, which is most of the work.
// A cache is code, so it lies in this package, where whoever can write it could as well change the source.
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { Script } from "node:vm";

/** V8 drops code that has not run for a while, so a server's is saved before its exit. */
const SAVE_AFTER = 3000;

const ENGINE = `${process.version}-${process.arch}`;

function readCache(cache: string, file: string): Buffer | undefined {
  try {
    // V8 compares only the source's length.
    return statSync(cache).mtimeMs > statSync(file).mtimeMs ? readFileSync(cache) : undefined;
  } catch {
    return undefined;
  }
}

function saveCache(cache: string, file: string, script: Script): void {
  // Root's files in a user's package would keep that user from removing it.
  if (statSync(file).uid !== (process.getuid?.() ?? 0)) return;
  mkdirSync(dirname(cache), { recursive: true, mode: 0o755 });
  const draft = `${cache}.${process.pid}`;
  // V8 has no checksum, and crashes on a file that a power cut left half written.
  writeFileSync(draft, script.createCachedData(), { flag: "wx", mode: 0o644, flush: true });
  renameSync(draft, cache);
}

/** Runs `entry`, which requires the chunks beside it. Each command has its own cache, of the functions that it calls. */
export function runCached(entry: string, command = ""): void {
  const folder = dirname(entry);
  const caches = join(folder, "cli/cache", ENGINE, /^[a-z]+$/.test(command) ? command : "");
  const requirePackage = createRequire(entry);
  const modules = new Map<string, { exports: unknown }>();
  const unsaved: Parameters<typeof saveCache>[] = [];

  function save(exitCode = 0): void {
    // A failure has run too little.
    if (exitCode !== 0) return;
    try {
      for (const chunk of unsaved.splice(0)) saveCache(...chunk);
    } catch {
      // The package is read-only, and the next start compiles again.
    }
  }

  function load(name: string): unknown {
    if (!name.startsWith("./")) return requirePackage(name);
    const known = modules.get(name);
    if (known) return known.exports;
    const module = { exports: {} };
    modules.set(name, module);
    const [filename, cache] = [join(folder, name), join(caches, `${name}.code`)];
    // An upgrade may keep the files' dates. The others have a hash in their names, and the entry is small.
    const isKept = filename !== entry;
    const cachedData = isKept ? readCache(cache, filename) : undefined;
    const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
    if (isKept && (!cachedData || script.cachedDataRejected) && unsaved.push([cache, filename, script]) === 1)
      setTimeout(save, SAVE_AFTER).unref();
    // The build makes each chunk a function. Cached code cannot use import(), so it calls the last argument.
    script.runInThisContext()(module.exports, load, module, filename, (specifier: string) => import(specifier));
    return module.exports;
  }

  process.once("exit", save);
  load(`./${basename(entry)}`);
}
