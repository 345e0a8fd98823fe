// node --import "./pretend.mjs?darwin" (or win32): shows this project's code what it would see of that system.
// Node itself and the installed packages still see Linux, since their native parts are Linux's.
import fs from "node:fs";
import { register, syncBuiltinESMExports } from "node:module";

const system = new URL(import.meta.url).search.slice(1);
const isAskedByProject = () => !/node_modules|node:/.test(new Error().stack.split("\n")[3] ?? "node:");

Object.defineProperty(process, "platform", { get: () => (isAskedByProject() ? system : "linux") });

for (const name of ["readFileSync", "readdirSync", "openSync"]) {
  const real = fs[name];
  fs[name] = (path, ...rest) =>
    real(String(path).startsWith("/proc/") && isAskedByProject() ? `/absent${path}` : path, ...rest);
}

const signals = { darwin: { SIGKILL: 9, SIGBUS: 10, SIGTERM: 15, SIGUSR1: 30 }, win32: { SIGKILL: 9, SIGTERM: 15 } };
const replacements = {
  "node:os": `export const constants = ${JSON.stringify({ signals: signals[system], errno: {} })};`,
  ...(system === "win32" && {
    "node:fs": "export const constants = { ...real.constants, O_NOFOLLOW: undefined, O_DIRECTORY: undefined };",
  }),
};
const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const urls = Object.entries(replacements).map(([name, source]) => [
  name,
  asModule(`import real from "${name}"; export * from "${name}"; export default real; ${source}`),
]);
register(
  asModule(`const urls = new Map(${JSON.stringify(urls)});
    export const resolve = (name, context, next) =>
      next((/^file:(?!.*node_modules)/.test(context.parentURL) && urls.get(name)) || name, context);`),
);
syncBuiltinESMExports();

if (system === "win32") {
  const { kill } = process;
  process.kill = (pid, signal) => kill(pid < 0 ? Number.NaN : pid, signal);
}
