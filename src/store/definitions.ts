// Makes tables and indexes.
import { type Kysely, PostgresAdapter, sql } from "kysely";

/** A "replica" names one for as long as that has its lease, and can name no other. */
type ColumnType = "text" | "bigint" | "text?" | "bigint?" | "key" | "serial" | "replica";

export const isPostgres = <Tables>(db: Kysely<Tables>): boolean => db.getExecutor().adapter instanceof PostgresAdapter;

export async function createTable<Tables>(
  db: Kysely<Tables>,
  name: keyof Tables & string,
  columns: Record<string, ColumnType>,
): Promise<void> {
  // Text is ordered by its bytes in both, whatever the server's language.
  const text = sql.raw(isPostgres(db) ? 'text collate "C"' : "text");
  const serial = sql.raw(isPostgres(db) ? "bigserial primary key" : "integer primary key autoincrement");
  let table = db.schema.createTable(name);
  for (const [column, type] of Object.entries(columns)) {
    if (type === "serial") table = table.addColumn(column, serial);
    else if (type === "key") table = table.addColumn(column, text, (made) => made.primaryKey());
    else if (type === "replica")
      table = table.addColumn(column, text, (made) => made.references("replicas.id").onDelete("set null"));
    else
      table = table.addColumn(column, type.startsWith("text") ? text : "bigint", (made) =>
        type.endsWith("?") ? made : made.notNull(),
      );
  }
  await table.execute();
  for (const [column, type] of Object.entries(columns)) {
    const index = db.schema.createIndex(`${name}_by_${column}`).on(name).column(column);
    if (type === "replica") await index.where(column, "is not", null).execute();
  }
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
