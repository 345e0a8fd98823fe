// `agent-spaces/client`. It and all that it imports use only web APIs.
export type { Approval, Decision, Decisions, OnApproval } from "../protocol/approvals.ts";
export { SpaceError } from "../protocol/errors.ts";
export type { Run } from "../protocol/run.ts";
export type { Space, Spaces } from "../spaces/interface.ts";
export type { SpaceOptions } from "../spaces/settings.ts";
export { ToolFailure } from "../tools/source.ts";
export { tool } from "../tools/tool.ts";
export { type ConnectOptions, connect } from "./spaces.ts";
