// The place in the dashboard is the URL's fragment, which no server sees.
import { useEffect, useState } from "preact/hooks";
import { pathOf } from "./api.ts";

export const linkTo = (...parts: string[]): string => `#${pathOf(...parts) || "/"}`;

export const goTo = (...parts: string[]): void => location.assign(linkTo(...parts));

function partsOf(hash: string): string[] {
  try {
    return hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [hash]; // No page has this name.
  }
}

export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return partsOf(hash);
}
