const essence = (type: string): string => (type.split(";")[0] ?? "").trim().toLowerCase();

export const isJsonType = (type: string): boolean => /[/+]json$/.test(essence(type));
export const isFormType = (type: string): boolean => essence(type) === "application/x-www-form-urlencoded";
export const isMultipartType = (type: string): boolean => essence(type).startsWith("multipart/");

export const isTextType = (type: string): boolean =>
  /^text\/|[/+-](xml|yaml|toml|csv|sql|graphql|javascript|jwt|(nd)?json(l|lines|-seq)?|urlencoded)$/.test(
    essence(type),
  );
