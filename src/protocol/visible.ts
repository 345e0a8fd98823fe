/** Controls, bidi and other invisible characters, unusual blanks, and accents piled high enough to cover a line. */
export const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}|(?<=\p{M}{3})\p{M}/gu;

export const visible = (text: string): string =>
  text.replace(UNSEEN, (character) => {
    const code = (character.codePointAt(0) as number).toString(16).padStart(4, "0");
    return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
  });
