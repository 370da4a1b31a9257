// OpenCode has plugins where other agents have hooks. This one runs goosepen's hook.
import { spawnSync } from "node:child_process";

const BLOCKED = 2;

export const goosepen = async ({ directory }) => {
  const tell = (hook_event_name, fields) => {
    const input = JSON.stringify({ hook_event_name, cwd: directory, ...fields });
    const done = spawnSync("goosepen-hook", { input, encoding: "utf8" });
    if (done.status === BLOCKED) throw new Error(done.stderr);
  };
  const typed = (parts) => parts.filter((part) => part.type === "text" && !part.synthetic);
  return {
    "chat.message": async (_, { parts }) =>
      tell("UserPromptSubmit", { prompt: typed(parts).map((part) => part.text).join("\n") }),
    "tool.execute.before": async ({ tool, callID }, { args }) =>
      tell("PreToolUse", { tool_name: tool, tool_use_id: callID, tool_input: args }),
    "tool.execute.after": async ({ tool, callID }) =>
      tell("PostToolUse", { tool_name: tool, tool_use_id: callID }),
    event: async ({ event }) => event.type === "session.idle" && tell("Stop", {}),
  };
};
