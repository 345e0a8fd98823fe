// Makes tables and indexes.
import type { Kysely } from "kysely";

type ColumnType = "text" | "bigint" | "text?" | "bigint?" | "key" | "serial";

export async function createTable<Tables>(
  db: Kysely<Tables>,
  name: keyof Tables & string,
  columns: Record<string, ColumnType>,
): Promise<void> {
  let table = db.schema.createTable(name);
  for (const [column, type] of Object.entries(columns)) {
    if (type === "serial") table = table.addColumn(column, "integer", (made) => made.primaryKey().autoIncrement());
    else if (type === "key") table = table.addColumn(column, "text", (made) => made.primaryKey());
    else
      table = table.addColumn(column, type.startsWith("text") ? "text" : "bigint", (made) =>
        type.endsWith("?") ? made : made.notNull(),
      );
  }
  await table.execute();
}

export function createIndex<Tables>(
  db: Kysely<Tables>,
  table: keyof Tables & string,
  columns: string[],
  isUnique = false,
): Promise<void> {
  const index = db.schema
    .createIndex(`${table}_by_${columns.join("_")}`)
    .on(table)
    .columns(columns);
  return (isUnique ? index.unique() : index).execute();
}
