/** Scripts that are written without spaces, and Korean, whose particles cling to its words. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
/** A longer run, such as a hash, is cut into pieces, which bounds the work done for any one word. */
const RUNS = new RegExp(String.raw`([${UNSPACED}]{1,1000})|(?:(?![${UNSPACED}])[\p{L}\p{M}]){1,40}|\p{N}{1,40}`, "gu");
const HUMPS = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const STARTS_UNSPACED = new RegExp(`^[${UNSPACED}]`, "u");

export const isUnspaced = (word: string): boolean => STARTS_UNSPACED.test(word);

/** The words of a text or a name, in lower case and without accents. Unspaced text gives each pair of characters. */
export function wordsOf(text: string): string[] {
  const plain = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
  const words: string[] = [];
  for (const [run, unspaced] of plain.matchAll(RUNS)) {
    if (unspaced) {
      words.push(...windowsOf(run, 2));
      continue;
    }
    const whole = run.toLowerCase();
    // "GitHub" is one word and "getUser" is two, and nothing tells them apart, so both readings count.
    words.push(whole);
    const parts = whole === run ? [] : run.split(HUMPS);
    if (parts.length > 1) words.push(...parts.map((part) => part.toLowerCase()));
  }
  return words;
}

/** Each stretch of so many characters, or the text itself if it has no more. */
export function windowsOf(text: string, size: number): string[] {
  const characters = [...text];
  if (characters.length <= size) return [text];
  return characters.slice(size - 1).map((_, at) => characters.slice(at, at + size).join(""));
}
