import type { Route } from "./operation.ts";

export class UniqueNames {
  /** Each name that is taken, and the last number that was added to it. */
  readonly #taken = new Map<string, number>();

  has(name: string): boolean {
    return this.#taken.has(name);
  }

  /** The name itself if it is free, and otherwise with a number. */
  claim(wanted: string): string {
    let name = wanted;
    let number = this.#taken.get(wanted) ?? 1;
    while (this.#taken.has(name)) name = `${wanted}_${++number}`;
    this.#taken.set(wanted, number).set(name, 1);
    return name;
  }
}

/** `GET /pets/{id}` is `get_pets_by_id`. */
function inventName({ method, path }: Route): string {
  const words = path.replaceAll("{", "/by/").match(/[\p{L}\p{N}]+/gu) ?? [];
  return [method.toLowerCase(), ...words].join("_").slice(0, 200);
}

/** The names do not depend on the order of the document, which generators change from one build to the next. */
export function nameRoutes(routes: Route[]): [name: string, route: Route][] {
  const taken = new UniqueNames();
  const names = new Map<Route, string>();
  const keyOf = ({ path, method }: Route): string => `${path} ${method === "GET" ? "" : method}`;
  const sorted = routes.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  for (const route of sorted) {
    const { operationId } = route.operation.value;
    const id = ["string", "number"].includes(typeof operationId) ? String(operationId).trim() : "";
    if (id && id.length <= 200 && !taken.has(id)) names.set(route, taken.claim(id));
  }
  for (const route of sorted) if (!names.has(route)) names.set(route, taken.claim(inventName(route)));
  return routes.map((route) => [names.get(route) ?? "", route]);
}
