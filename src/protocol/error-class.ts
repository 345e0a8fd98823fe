const CLASS_NAME = /^(?:[A-Z][A-Za-z_]{0,40})?(?:Error|Exception|Exit|Interrupt|Iteration)$/;

/** An error's name may be anyone's text, so counts and spans take only one that looks like a class. */
export const errorClass = (name: unknown): string | undefined =>
  typeof name === "string" && CLASS_NAME.test(name) ? name : undefined;
