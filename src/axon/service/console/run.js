// The page of one run. It fetches the run and the new rows of its chain, and hands them to its sections.

import { get, post } from "./api.js";
import * as code from "./code.js";
import { h, refill } from "./dom.js";
import { inputOf } from "./entries.js";
import { runHeader } from "./header.js";
import { laneSections } from "./lanes.js";
import { questionList } from "./questions.js";
import { resumeForm } from "./resume.js";
import { Story } from "./story.js";
import { usageLoader } from "./usage.js";

const ROWS_PER_REQUEST = 2000;

const card = (classes, title, content) => h(`section.card${classes}`, null, h("h2", null, title), content);

function outcomeCard(run) {
  if (run.error && ["done", "forged"].includes(run.status)) {
    const content = h("div", null, code.prose(run.error), code.value(run.output));
    return card(".outcome.bad", "Output, without what a shield withheld", content);
  }
  if (run.error) return card(".outcome.bad", "Why it stopped", code.prose(run.error));
  if (run.status === "done") return card(".outcome.good", "Output", code.value(run.output));
  if (run.status !== "forged") return null;
  return card(".outcome.good", "Output, forged from what it had gathered", code.value(run.output));
}

function inputCard(started) {
  const input = started && inputOf(started);
  return input && card(".input", "Input", input);
}

/** The page. `onActed` is called after each request that may change the run. */
export function runView(id, caller, onActed) {
  const path = `runs/${encodeURIComponent(id)}`;
  const story = new Story();
  const loadUsage = usageLoader(path, story);
  /** What the sections show: the `run`, its `story`, and the `caller` who looks at it. */
  let page = null;
  /** The `updated` of the run when its chain was last read to its end. */
  let readUpTo = null;
  let isClosed = false;

  const header = runHeader(path, () => act("cancel", "{}"));
  const questions = questionList(path, (body) => act("review", body));
  const resume = resumeForm(`${path} resume`, (body) => act("resume", body).then(header.focus));
  const lanes = laneSections(story);
  const outcome = h("div");
  const input = h("div");
  const body = h("div.sections", { hidden: true }, questions.element, resume.element, outcome, input, lanes.elements);
  const backLink = h("a.back", null, "← All");
  const element = h("article.run");
  showSections();

  function showSections() {
    refill(element, null, () => [backLink, header.elements, body]);
  }

  /** Takes all of the run off the page. It was pruned or never was, or a proxy has lost the service for now. */
  function showNotFound(message) {
    refill(element, message, () => [backLink, h("p.fault", { role: "alert" }, message)]);
  }

  async function act(action, request) {
    try {
      const run = await post(`${path}/${action}`, request, page.run.updated);
      // A run that has parked again may have new questions, whose cards need the chain. The refresh brings those.
      if (run.status === "running") show(run);
    } finally {
      onActed();
    }
  }

  async function readChain(run) {
    if (run.status !== "running" && run.updated === readUpTo) return;
    let rows;
    do {
      rows = await get(`${path}/audit`, { after: story.seq, limit: ROWS_PER_REQUEST });
      rows.forEach((row) => story.add(row));
    } while (rows.length === ROWS_PER_REQUEST && !isClosed);
    readUpTo = run.updated;
  }

  function show(run) {
    // Answers can cross on their way here, so an older one is dropped.
    if (page && run.updated < page.run.updated) run = page.run;
    page = { run, story, caller };
    showSections();
    body.hidden = false;
    for (const section of [header, questions, resume, lanes]) section.update(page);
    refill(outcome, [run.status, run.error], () => outcomeCard(run));
    const started = story.lanes.get("").started;
    refill(input, Boolean(started), () => inputCard(started));
  }

  async function refresh() {
    try {
      const run = await get(path);
      await readChain(run);
      await loadUsage(run);
      show(run);
    } catch (error) {
      if (error.status !== 404) throw error;
      showNotFound(error.message);
    }
  }

  function close() {
    isClosed = true;
  }

  function linkBackTo(address) {
    backLink.href = address;
  }

  return { element, refresh, close, linkBackTo, focus: header.focus };
}
