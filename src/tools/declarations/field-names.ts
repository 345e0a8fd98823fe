// Decides whether an object's keys are the names of fields, which may be shown, or data, which may not.
// Nothing but the words tells `{ width: 3, height: 5 }` from `{ alice: 3, bob: 5 }`, so a doubtful key is data.

const FIELD_WORDS = new Set(
  `access account action active added address after age alias all allowed amount answer api archived area arg argument
  arrival article asset assignee at attachment attempt attribute author available avatar average avg balance base base64
  before block body book booking bottom branch bucket by byte cache can capacity card category change changed channel
  check child children city class client closed code color column command comment commit company completed condition
  config contact content context cost count country created currency current cursor customer data database date day
  default delay deleted departure department depth description destination detail diff dir direction directory disabled
  discount display distance doc document domain done draft due duration edge email employee enabled encoding end entity
  entry error event exists exit expires extension failed feature fee field file filename filter first flag folder
  follower for forecast format found from full group has hash head header height high hit host hour href html http
  humidity icon id image in index info input invoice ip ipv4 ipv6 is issue item job json key kind label language last lat
  latitude left length level like limit line line1 line2 link list lng locale location locked log login lon longitude
  low match max md5 mean median member memory message meta metadata method metric mime min minute mode model modified
  month more ms name namespace new next node note num number object observation of offset ok old on open operation
  option order org organization origin output owner page pagination param parameter parent passed path payload payment
  pending people per percent period permission person phone plan platform point port position post postal prev previous
  price priority private product profile progress project property provider public published qty quantity query question
  range rank rate rating raw read reason record ref reference region relation remaining removed reply repo repository
  request required resource response result review right role route row rule run schedule schema scope score second
  section sender sent server service session setting sha sha1 sha256 size skipped sku slug snippet source speed start
  started stat state station status stderr stdout step stock stop street subject subtotal success sum summary symbol
  table tag target task tax team temp temperature text thread ticket time timeout timestamp timezone title to token top
  topic total train transaction trip truncated ts type uid unit updated uri url usage used user username uuid valid
  value verified version view visibility volume warning weather week weight width wind word year zip zone`.split(/\s+/),
);
const MAX_KEY_LENGTH = 48;
/** A key that may be shown for the company it keeps. */
const NAME_LIKE = /^[_$@]{0,2}[A-Za-z]{1,24}(?:_[A-Za-z]{1,24})*$/;
/** Ids change case more often than words do. */
const RANDOM = /(?:[A-Z]{1,3}[a-z]{1,2}){3}[A-Z]/;
/** A field such as `totals_by_user` holds a map, whatever its keys. */
const MAP_WORDS = new Set(["by", "per", "map", "dict", "lookup"]);

export function wordsOf(text: string): string[] {
  return text
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .split(/[\s_-]+/)
    .filter(Boolean);
}

const kindOf = (value: unknown): string => (Array.isArray(value) ? "array" : typeof value);

export function holdsMap(field: string): boolean {
  const words = wordsOf(field);
  const last = words.at(-1);
  return last === "by" || last === "per" ? false : words.some((word) => MAP_WORDS.has(word)); // Not `created_by`.
}

export class FieldNames {
  readonly #ownWords: Set<string>;

  constructor(publicText: string) {
    this.#ownWords = new Set(wordsOf(publicText.replace(/[^A-Za-z]+/g, " ")));
  }

  /** The keys of `object` that name fields: none if it is a map. */
  of(object: Record<string, unknown>, keys: string[]): Set<string> {
    const known = keys.filter((key) => this.isKnown(key));
    const doubtful = keys.filter((key) => !known.includes(key));
    const nameLike = doubtful.filter((key) => key.length <= MAX_KEY_LENGTH && NAME_LIKE.test(key) && !RANDOM.test(key));
    const kinds = new Set(keys.filter((key) => object[key] != null).map((key) => kindOf(object[key])));
    const lead = known.length - doubtful.length;
    const isUniform = kinds.size <= 1;
    if (isUniform && (kinds.has("string") ? lead < 0 : lead <= 0)) return new Set();
    // Beside an address or an id, a plain word is likely to be a user's name.
    if (nameLike.length < doubtful.length) return new Set(isUniform && lead <= 0 ? [] : known);
    // So it is where several hold the same kind of thing: `{ total: 2, alice: {…}, bob: {…} }`.
    const outlines = nameLike.map((key) => outlineOf(object[key]));
    const isAlone = (outline?: string): boolean =>
      !outline || outlines.indexOf(outline) === outlines.lastIndexOf(outline);
    return new Set([...known, ...nameLike.filter((_, index) => isAlone(outlines[index]))]);
  }

  /** Whether it is made only of words that fields are commonly named with, or that the tool itself uses. */
  isKnown(key: string): boolean {
    if (key.length > MAX_KEY_LENGTH) return false;
    const has = (word: string): boolean => FIELD_WORDS.has(word) || this.#ownWords.has(word);
    const words = wordsOf(key.replace(/^[$@]/, ""));
    const isWord = (word: string): boolean =>
      /^[a-z]$/.test(word) ||
      [word, word.replace(/s$/, ""), word.replace(/es$/, ""), word.replace(/ies$/, "y")].some(has);
    return words.length > 0 && words.every(isWord);
  }
}

function outlineOf(value: unknown): string | undefined {
  if (typeof value !== "object" || value === null || Array.isArray(value) || ArrayBuffer.isView(value))
    return undefined;
  return Object.keys(value).slice(0, 4).join();
}
