/** Where a guest puts the files of the skills that it loads. */
export const SKILLS_ROOT = "/tmp/.skills";

/** Holds the origin that the calls of a skill's shell script name. */
export const SKILL_VARIABLE = "AGENT_SPACES_SKILL";
