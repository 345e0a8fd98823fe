import { Bash } from "just-bash";
import { timed } from "../timed.ts";
import { callTool, type ToolName, toolNames } from "../tools.ts";
import { isNewEachTime, type Start } from "../types.ts";

const invokeTool = async (name: string, input: string): Promise<string> =>
  JSON.stringify(await callTool(name as ToolName, JSON.parse(input)));

const create = (): Bash => new Bash({ javascript: { invokeTool } });

export const start: Start = async (setting) => {
  const standing = isNewEachTime(setting) ? undefined : create();
  const prelude = `const { ${toolNames.join(", ")} } = tools;`;
  return {
    run: ({ body, answer }) =>
      timed(async () => {
        const program = `${prelude}\n${body}\nconsole.log(JSON.stringify(${answer}));`;
        const command = setting === "shell" ? body : `js-exec -c '${program}'`;
        const { stdout, stderr, exitCode } = await (standing ?? create()).exec(command);
        if (exitCode !== 0) throw new Error(stderr);
        return setting === "shell" ? stdout : JSON.parse(stdout);
      }),
    async close() {},
  };
};
