// Gives a space a CSV file, and gets back a table and a plot. Needs pandas and matplotlib in the space's Python.
// Usage: node examples/csv-to-plot.mjs [PYTHON]
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createSpaces } from "agent-spaces";

const trips = `month,line,passengers
1,Coast,1200
1,Valley,800
2,Coast,1350
2,Valley,950
3,Coast,1700
3,Valley,900
`;

const analysis = `
import pandas as pd

by_month = pd.read_csv("trips.csv").pivot(index="month", columns="line", values="passengers")
by_month.plot.bar(title="Passengers by month")
by_month.sum()
`;

const spaces = createSpaces({ python: process.argv[2] ?? "/usr/bin/python3" });
const space = await spaces.create({ files: { "trips.csv": trips } });
const { outputs, error } = await space.run(analysis, { language: "python" });
await spaces.close();
if (error) throw new Error(`${error.message}. Name a Python that has pandas and matplotlib.`);

console.log(outputs.find(({ mimeType }) => mimeType === "text/plain").data);
const path = `${mkdtempSync(`${tmpdir()}/plot-`)}/passengers.png`;
writeFileSync(path, outputs.find(({ mimeType }) => mimeType === "image/png").data, "base64");
console.log(`The plot is in ${path}`);
