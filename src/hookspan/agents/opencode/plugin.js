// Written by `hookspan setup-hooks`, which replaces any edit. It passes events to hookspan and changes nothing.
import { spawn, spawnSync } from "node:child_process";

const [PROGRAM, ...ARGUMENTS] = COMMAND;
const BUS =
  /^(session\.(created|idle|error|execution\.\w+|inbox\.enqueued|step\.\w+|text\.ended|tool\.(called|progress|failed))|(permission|question|form)\.(asked|created|replied|rejected|cancelled))$/;
const parents = new Map(); // Of each subagent's session.
const remembered = new Map(); // What later events about a call or a permission leave out.
const sessions = new Map();
let queue = [];
let sending = Promise.resolve();

function take() {
  const input = `[${queue.join(",")}]`;
  queue = [];
  return input;
}

// One hook runs at a time, so that events arrive in order; those that wait go together.
function send() {
  const run = (done) => {
    if (!queue.length) return done();
    // Detached, because opencode signals its whole process group as a run ends.
    const child = spawn(PROGRAM, ARGUMENTS, { stdio: ["pipe", "ignore", "ignore"], timeout: 30000, detached: true });
    child.on("error", done).on("close", done);
    child.stdin.on("error", () => {}).end(take());
  };
  return (sending = sending.then(() => new Promise(run)).catch(() => {}));
}

function remember(map, key, value) {
  map.set(key, value);
  if (map.size > 2000) map.delete(map.keys().next().value);
}

function note(type, cwd, data, at = Date.now()) {
  let root = data.sessionID;
  if (!root) return;
  for (let depth = 0; parents.has(root) && depth < 32; depth++) root = parents.get(root);
  const about = { at, cwd, root, parent: parents.get(data.sessionID) };
  if (!sessions.has(root)) queue.push(JSON.stringify({ ...about, hook_event_name: "start", sessionID: root }));
  remember(sessions, root, cwd);
  queue.push(JSON.stringify({ ...data, ...about, hook_event_name: type }));
  return send();
}

function bus(type, cwd, data, at) {
  const { part, info } = data;
  const parent = type === "session.created" && (info ?? data).parentID;
  if (parent) remember(parents, data.sessionID, parent);
  if (type === "session.tool.input.started") remember(remembered, data.id, { tool: data.name });
  if (type === "session.tool.called") remember(remembered, data.id, { ...remembered.get(data.id), input: data.input });
  if (type === "session.tool.success") remembered.delete(data.id);
  if (type === "permission.asked") remember(remembered, data.id, { call: data.tool?.callID ?? data.source?.id });
  if (type === "message.part.updated") {
    const key = `${part.id} ${part.state?.status} ${part.state?.metadata?.sessionId}`;
    const wanted = part.type === "text" ? part.time?.end : ["running", "error"].includes(part.state?.status);
    if (!wanted || remembered.has(key)) return;
    remember(remembered, key, {});
  } else if (type === "message.updated" ? !info.time?.completed : !BUS.test(type)) return;
  return note(type, cwd, { ...data.form, ...data, ...remembered.get(data.requestID ?? data.id) }, at);
}

function end(cwd) {
  for (const [sessionID, folder] of [...sessions]) {
    if (folder !== cwd) continue;
    note("end", cwd, { sessionID });
    sessions.delete(sessionID);
  }
  return send();
}

// A throw would block the tool.
const safely =
  (handler) =>
  async (...given) => {
    try {
      await handler(...given);
    } catch {}
  };

process.on("exit", () => {
  try {
    if (queue.length) spawnSync(PROGRAM, ARGUMENTS, { input: take(), timeout: 3000 });
  } catch {}
});

export default {
  id: "hookspan",
  // opencode 1
  server: async ({ directory }) => ({
    "chat.message": safely((input, { message, parts }) => note("chat.message", directory, { ...input, message, parts })),
    "tool.execute.before": safely((input, output) => note("before", directory, { ...input, ...output })),
    "tool.execute.after": safely((input, output) => note("after", directory, { ...input, result: output })),
    event: safely(({ event }) => bus(event.type, directory, event.properties)),
    dispose: safely(() => end(directory)),
  }),
  // opencode 2. Version 1 calls this too, with no `tool`.
  setup: async (context) => {
    if (!context?.tool) return;
    const directory = context.location?.directory;
    safely(async () => {
      context.tool.hook("execute.before", safely((call) => note("before", directory, call)));
      context.tool.hook("execute.after", safely((call) => note("after", directory, { ...call, error: call.error?.message })));
      for await (const event of context.event.subscribe()) {
        if ((event.location?.directory ?? directory) === directory) safely(bus)(event.type, directory, event.data, event.created);
      }
    })();
    return safely(() => end(directory));
  },
};
