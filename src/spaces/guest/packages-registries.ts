// The registries that the host's own pip and npm would use. Their credentials become secrets, so a space gets placeholders.
import { readFileSync } from "node:fs";
import { unescape as unescapeText } from "node:querystring";
import { IS_WINDOWS, settingsHome } from "../../host.ts";
import { SpaceError } from "../../protocol/errors.ts";

type Settings = Map<string, string>;

/** The keys of an INI file's `sections`, where "" is what comes before any. An indented line continues a value. */
function readSettings(path: string, sections: string[]): [string, string][] {
  let text: string;
  try {
    text = `[]\n${readFileSync(path, "utf8").replace(/^\uFEFF/, "")}`;
  } catch {
    return []; // Most of the places have no file.
  }
  const parts = text.replace(/^[ \t]*[#;].*/gm, "").split(/^(?=\[)/m);
  // Only pip's files have sections, and only there may a colon follow a key.
  const entry = sections.includes("")
    ? /^[ \t]*([^\s=]+)[ \t]*=(.*)/gm
    : /^[ \t]*([\w-]+)[ \t]*[=:](.*(?:\s*\n[ \t]+(?![\w-]+[ \t]*=)\S.*)*)/gm;
  return sections
    .flatMap((section) => parts.filter((part) => part.startsWith(`[${section}]`)))
    .flatMap((part) => [...part.matchAll(entry)])
    .map(([, key = "", value = ""]) => [key, value.trim().replace(/^(["'])(.*)\1$/, "$2")]);
}

const variables = (prefix: RegExp): [string, string][] =>
  Object.entries(process.env).flatMap(([name, value]) =>
    prefix.test(name) && value ? [[name.replace(prefix, ""), value]] : [],
  );

/** Where pip looks on this system. */
function pipFiles(): { global: string[]; user: string[] } {
  const { XDG_CONFIG_HOME: config, ProgramData, APPDATA } = process.env;
  const under = (...folders: (string | undefined)[]): string[] =>
    folders.flatMap((folder) => (folder ? `${folder}/pip/pip.${IS_WINDOWS ? "ini" : "conf"}` : []));
  if (IS_WINDOWS) return { global: under(ProgramData), user: under(settingsHome(), APPDATA) };
  const user = [`${settingsHome()}/.pip/pip.conf`, ...under(config || `${settingsHome()}/.config`)];
  if (process.platform !== "darwin") return { global: [...under("/etc/xdg"), "/etc/pip.conf"], user };
  const support = "/Library/Application Support";
  return { global: under(support), user: [...user, ...under(settingsHome() + support)] };
}

function pipSettings(): Settings {
  const [named, { global, user }] = [process.env.PIP_CONFIG_FILE, pipFiles()];
  const files = named === (IS_WINDOWS ? "nul" : "/dev/null") ? [] : [...global, ...(named ? [named] : user)];
  const entries = [...files.flatMap((path) => readSettings(path, ["global", "install"])), ...variables(/^PIP_/)];
  return new Map(entries.map(([key, value]) => [key.toLowerCase().replaceAll("_", "-"), value]));
}

/** Not the working folder's .npmrc: a space may have written that through a mount. */
function npmSettings(): Settings {
  const given = variables(/^npm_config_/i).map(([key, value]): [string, string] => [
    key.startsWith("//") ? key : key.toLowerCase(),
    value,
  ]);
  const saved = readSettings(new Map(given).get("userconfig") ?? `${settingsHome()}/.npmrc`, [""]);
  const expand = (text: string): string => text.replace(/\$\{(\w+)\??\}/g, (_, name) => process.env[name] ?? "");
  return new Map([...saved.map(([key, value]): [string, string] => [expand(key), expand(value)]), ...given]);
}

const wordsOf = (text = ""): string[] => text.split(/[\s,]+/).filter(Boolean);
const hostOf = ({ hostname, port, protocol }: URL): string =>
  `${hostname}:${port || (protocol === "http:" ? 80 : 443)}`;
const base64 = (text: string): string => Buffer.from(text).toString("base64");
const fromBase64 = (text: string): string => Buffer.from(text, "base64").toString();

function addressOf(text: string, setting: string): URL {
  if (/^https?:/i.test(text) && URL.canParse(text)) return new URL(text);
  // Not quoted, since it may hold a password.
  throw new SpaceError("invalid_config", `The host's ${setting} is not an http or https address.`, "Set it to one.");
}

/** Gives what a space is told in place of a credential for `host`. */
export type Conceal = (credential: string, host: string) => string;

export type Registries<Setup> = { hosts: string[]; setup: Setup };

/** A token may stand where the user's name would. */
function concealLogin(user: string, password: string, host: string, conceal: Conceal): [string, string] {
  return password ? [user, conceal(password, host)] : [user && conceal(user, host), ""];
}

const loginOf = (url: URL): [string, string] => [unescapeText(url.username), unescapeText(url.password)];

/** Hosts that a registry sends its downloads to. */
const furtherHosts = (): string[] => wordsOf(process.env.AGENT_SPACES_REGISTRY_HOSTS);

export function pipRegistries(conceal: Conceal): Registries<{ options: string[] }> {
  const settings = pipSettings();
  const extra = settings.get("extra-index-url")?.split(/\s+/).filter(Boolean) ?? [];
  const indexes = [settings.get("index-url") || "https://pypi.org/simple", ...extra].map((text) => {
    const url = addressOf(text, "index for pip");
    [url.username, url.password] = concealLogin(...loginOf(url), hostOf(url), conceal);
    return url;
  });
  const options = [
    ...indexes.map(({ href }, position) => `--${position > 0 ? "extra-" : ""}index-url=${href}`),
    ...wordsOf(settings.get("trusted-host")).map((host) => `--trusted-host=${host}`),
  ];
  // PyPI keeps its files there, and many mirrors link to them.
  return { hosts: [...indexes.map(hostOf), "files.pythonhosted.org", ...furtherHosts()], setup: { options } };
}

/** The lines that log in to a registry, from the settings for the longest part of its address that has any. */
function npmLogin(url: URL, settings: Settings, conceal: Conceal): string[] {
  const place = `//${url.host}${url.pathname}`;
  const [token, pair, name, password] = ["_authToken", "_auth", "username", "_password"].map((field) => {
    const keys = [...settings.keys()].filter(
      (key) => key.endsWith(`:${field}`) && place.startsWith(key.slice(0, -field.length - 1).replace(/\/?$/, "/")),
    );
    return settings.get(keys.sort((a, b) => b.length - a.length)[0] ?? "");
  });
  if (token) return [`${place}:_authToken=${conceal(token, hostOf(url))}`];
  const [, user = "", secret = ""] = pair
    ? (/^([^:]*):?(.*)$/s.exec(fromBase64(pair)) ?? [])
    : ["", ...(name && password ? [name, fromBase64(password)] : loginOf(url))];
  return user ? [`${place}:_auth=${base64(concealLogin(user, secret, hostOf(url), conceal).join(":"))}`] : [];
}

export function npmRegistries(conceal: Conceal): Registries<{ npmrc: string }> {
  const settings = npmSettings();
  if (!settings.get("registry")) settings.set("registry", "https://registry.npmjs.org");
  const registries = [...settings]
    .filter(([key]) => /^(?:@[\w.-]+:)?registry$/.test(key))
    .map(([key, text]) => ({ key, url: addressOf(text.replace(/\/?$/, "/"), `${key} for npm`) }));
  const lines = registries.flatMap(({ key, url }) => [
    `${key}=${url.origin}${url.pathname}`,
    ...npmLogin(url, settings, conceal),
  ]);
  return {
    hosts: [...registries.map(({ url }) => hostOf(url)), ...furtherHosts()],
    setup: { npmrc: lines.join("\n") },
  };
}
