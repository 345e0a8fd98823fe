import { loadPyodide, type PyodideAPI } from "pyodide";
import { timed } from "../timed.ts";
import { tools } from "../tools.ts";
import { isNewEachTime, type Start } from "../types.ts";

// Keyword arguments reach a JavaScript function as one object. A result is a proxy until it is converted.
const prelude = `
import builtins, host, types
builtins.add = host.add
builtins.slowEcho = types.SimpleNamespace(aio=host.slowEcho)
builtins.getTrips = lambda **input: host.getTrips(**input).to_py()
`;

async function create(): Promise<PyodideAPI> {
  const pyodide = await loadPyodide();
  pyodide.registerJsModule("host", tools);
  pyodide.runPython(prelude);
  return pyodide;
}

export const start: Start = async (setting) => {
  const standing = isNewEachTime(setting) ? undefined : await create();
  const kept: PyodideAPI[] = [];
  return {
    run: ({ body, answer }) =>
      timed(async () => {
        const pyodide = standing ?? (await create());
        if (setting === "kept") kept.push(pyodide);
        const options = setting === "fresh" ? { globals: pyodide.toPy({}) } : {};
        const result = await pyodide.runPythonAsync(`${body}\n${answer}`, options);
        return typeof result === "object" ? result.toJs() : result;
      }),
    async close() {},
  };
};
