/** Sets an entry as the newest, and drops the oldest if there are then more than `most`. Gives the value. */
export function keepLatest<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, most: number): Value {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value as Key);
  return value;
}
