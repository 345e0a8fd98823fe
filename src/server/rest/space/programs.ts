// What a space has run. Reading it wakes nothing.
import { type Program, programSchema } from "../../../protocol/browse.ts";
import { parkedIn } from "../../../spaces/durable/parked.ts";
import { runNotFound } from "../../../spaces/runs/runs.ts";
import type { Space } from "../../../spaces/space.ts";
import { findProgram, listPrograms, type ProgramRow } from "../../../store/programs.ts";
import { wellFormed } from "../../../toolkit/shorten.ts";
import type { SpaceService } from "../../service.ts";
import { cursorAt, pageOf, pageQuery, pageSchema, placeOf } from "../paging.ts";
import type { Route } from "../route.ts";
import type { SpaceRoute } from "./space-route.ts";

const LISTED_CODE = 300;

function programIn({ id, status, program, started_at, ended_at }: ProgramRow): Program {
  const { language, code } = JSON.parse(program);
  return { id, status, language, code, startedAt: started_at, endedAt: ended_at };
}

const shortened = ({ code, ...rest }: Program): Program => ({
  ...rest,
  code: code.length > LISTED_CODE ? `${wellFormed(code.slice(0, LISTED_CODE))}…` : code,
});

/** A tool's own question cannot outlive a restart, so the store has its run as running. */
async function noteQuestions(space: Space, rows: ProgramRow[]): Promise<void> {
  const running = rows.filter(({ status }) => status === "running");
  const asking = new Set(running.length > 0 ? (await space.approvals()).map(({ runId }) => runId) : []);
  for (const row of running) if (asking.has(row.id)) row.status = "waiting";
}

export const programRoutes = (under: SpaceRoute, { store, fleet }: SpaceService): Route[] => [
  under(
    {
      method: "GET",
      path: "/runs",
      name: "listRuns",
      summary: "List the runs, newest first, each with the start of its program",
      query: pageQuery,
      response: pageSchema(programSchema),
    },
    async (space, { query: { limit, cursor } }) => {
      const rows = await listPrograms(store.db, space.id, limit + 1, placeOf(cursor));
      await noteQuestions(space, rows);
      return pageOf(rows.map(programIn).map(shortened), limit, (last) =>
        cursorAt({ createdAt: last.startedAt, id: last.id }),
      );
    },
  ),
  under(
    {
      method: "GET",
      path: "/runs/:run/program",
      name: "getProgram",
      summary: "Get a run's program: up to 16 KiB, or all of it while the run waits",
      response: programSchema,
    },
    async (space, { param }) => {
      const row = await findProgram(store.db, space.id, param("run"));
      if (!row) throw runNotFound(param("run"));
      await noteQuestions(space, [row]);
      const program = programIn(row);
      // Whoever approves must see what padding has pushed past the cut. The record for a replay has it.
      if (row.status !== "waiting" || !program.code.endsWith("…")) return program;
      const waiting = await store.findRun(space.id, row.id);
      const whole = waiting?.sealed && fleet.present.get(space.id)?.redact(parkedIn(waiting, store).job.code);
      return whole ? { ...program, code: whole } : program;
    },
  ),
];
