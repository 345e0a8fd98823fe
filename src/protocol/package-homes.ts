// Where installed packages go in a space: under its home, so never among the user's files.

export const HOME = "/tmp/home";

/** A virtual environment over the space's interpreter. guest/python/agent_spaces/libraries.py names it too. */
export const PYTHON_HOME = `${HOME}/.python`;

/** The project that holds `packages.npm`. */
export const NPM_HOME = `${HOME}/.npm-packages`;
