/** A measurement of one feature against a reference of its own, rather than against the peers. */
export type Comparison = {
  /** The word that selects it on the command line. */
  name: string;
  /** It reads public data from the folder given with --corpora, and is left out without one. */
  needsCorpora?: true;
  measure(corpora: string): Promise<Line[]>;
};

/** Each text is shown as it is, with its unit. */
export type Line = { work: string; ours: string; reference: string; target: string; met: boolean };

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}
