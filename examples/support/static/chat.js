/** The chat page. What a customer or the model wrote is only ever added as text. */

const POLL_MILLISECONDS = 2000;
const UNFINISHED = ["running", "escalated", "hibernated"];
const WAITING = "A colleague has to look at this. You will see the outcome here.";
const FAILED = "Sorry, that did not work. Please try again.";

const [signIn, signOut, chat, messages, error] = ["sign-in", "sign-out", "chat", "messages", "error"]
  .map((id) => document.getElementById(id));

/** Sends a request to the site, and throws its reason if it is refused. */
async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : FAILED);
}

/** Yields the values of a response in JSON lines as they arrive. */
async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** Adds a customer's message to the page, and returns the element for its reply. */
function addMessage(text) {
  const message = Object.assign(document.createElement("p"), { className: "message", textContent: text });
  const reply = Object.assign(document.createElement("p"), { className: "reply" });
  reply.dataset.status = "running";
  messages.append(message, reply);
  chat.scrollIntoView();
  return reply;
}

/** Shows how a reply's run stands. */
function showStatus(reply, status) {
  reply.dataset.status = status;
  if (status === "done" || status === "running") return;
  const note = UNFINISHED.includes(status) ? WAITING : FAILED;
  if (reply.textContent !== note) reply.textContent = note; // A screen reader would say it again at each poll.
}

/** Shows a reply as it is streamed, from its start. */
async function showStream(reply, response) {
  let text = "";
  for await (const update of jsonLines(response)) {
    if ("run" in update) reply.dataset.run = update.run;
    if ("withdrawn" in update) reply.textContent = text = "";
    if ("text" in update) reply.textContent = text += update.text;
    if ("status" in update) showStatus(reply, update.status);
  }
}

/** Asks for a reply again until its run has finished, through approvals, lost connections and restarts. */
async function followUntilFinished(reply) {
  while (reply.dataset.run && UNFINISHED.includes(reply.dataset.status)) {
    await send("GET", `messages/${reply.dataset.run}`).then((response) => showStream(reply, response)).catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

/** Shows the customer's conversation so far or, if nobody is signed in, the form to sign in. */
async function showConversation() {
  const response = await fetch("messages");
  signIn.hidden = response.status !== 401;
  chat.hidden = signOut.hidden = !signIn.hidden;
  if (!response.ok) return;
  for (const message of await response.json()) {
    const reply = addMessage(message.text);
    reply.dataset.run = message.run;
    reply.textContent = message.reply;
    showStatus(reply, message.status);
    followUntilFinished(reply);
  }
}

/** Has `handle` take a form's fields. The form cannot be sent again meanwhile, and any error is shown. */
function onSubmit(form, handle) {
  const button = form.querySelector("button");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    error.textContent = "";
    await handle(Object.fromEntries(new FormData(form))).catch((fault) => (error.textContent = fault.message));
    button.disabled = false;
  });
}

onSubmit(signIn, async (fields) => {
  await send("POST", "session", fields);
  await showConversation();
});

onSubmit(chat, async ({ text }) => {
  const response = await send("POST", "messages", { text });
  chat.reset();
  const reply = addMessage(text);
  await showStream(reply, response).catch(() => {}); // The run goes on without this connection.
  followUntilFinished(reply);
});

signOut.addEventListener("click", () => send("DELETE", "session").then(() => location.reload()));

await showConversation();
