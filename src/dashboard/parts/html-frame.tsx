// HTML that a guest made. Three things contain it: it is sanitized, its frame runs no script, and the page's policy holds there too.
import purifier from "dompurify";
import { useLayoutEffect, useRef } from "preact/hooks";
import { readable } from "./text.tsx";

/** Links and media go too, since a browser may connect to an address ahead of any policy. */
const RULES = {
  FORBID_TAGS: ["form", "audio", "video", "source", "track"],
  FORBID_ATTR: ["href", "xlink:href", "srcset", "background"],
  FORCE_BODY: true,
  RETURN_DOM_FRAGMENT: true,
} satisfies Parameters<typeof purifier.sanitize>[1];

const STYLE = `
  body { margin: 0; padding: 12px 16px; font: 13px/1.5 system-ui, sans-serif; color: #1a1c23; background: #fff }
  table { border: 0; border-collapse: collapse; font: inherit; font-variant-numeric: tabular-nums }
  th, td { border: 0; border-bottom: 1px solid #e4e5ea; padding: 4px 12px; text-align: right }
  img { max-width: 100% }`;

export function HtmlFrame({ html }: { html: string }) {
  const frame = useRef<HTMLIFrameElement>(null);
  function fill(): void {
    const inner = frame.current?.contentDocument;
    if (!frame.current || !inner?.body) return;
    inner.head.replaceChildren(Object.assign(inner.createElement("style"), { textContent: STYLE }));
    inner.body.replaceChildren(purifier.sanitize(readable(html), RULES) ?? "");
    frame.current.style.height = `${inner.documentElement.offsetHeight}px`;
  }
  useLayoutEffect(fill, [html]);
  // The same origin lets this page fill and measure it. Without allow-scripts, nothing in it can make use of that.
  return <iframe ref={frame} title="HTML output" sandbox="allow-same-origin" onLoad={fill} />;
}
