/** Gives a function that does each piece of work after the one before it. Requests could otherwise overtake each other. */
export function inOrder(): <Value>(work: () => Promise<Value>) => Promise<Value> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {}); // Its caller hears of a failure; the next piece need not.
    return result;
  };
}
