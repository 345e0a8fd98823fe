// What the playground starts with. Each runs on any server, with no tools or packages.
export const SAMPLES = {
  typescript: `// Every tool is a function.
await write_file("notes/hello.txt", "Hello");
console.log(await read_file("notes/hello.txt"));

await list_files("notes");
`,
  python: `# Variables last from one run to the next.
import time

for step in range(1, 4):
    print(f"step {step} of 3")
    time.sleep(0.4)

{"squares": [n * n for n in range(5)]}
`,
  bash: `# The tool command calls any tool.
echo "Hello from the shell" > hello.txt
tool read_file hello.txt
ls -l
`,
  operations: `[
  { "type": "createFile", "path": "hello.py", "content": "print(6 * 7)" },
  { "type": "shell", "command": "python3 hello.py" }
]
`,
};

export type Mode = keyof typeof SAMPLES;
