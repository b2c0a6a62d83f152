// One run, live: what it asks, what it gave, its budgets, its vote and its timeline.

import { follow, get, post, Refusal } from "./api.js";
import { bars, resumeForm } from "./budgets.js";
import * as code from "./code.js";
import { arrange, button, fill, h, keyed, refill } from "./dom.js";
import { ensemble } from "./ensemble.js";
import { questionCard } from "./question.js";
import { Story, within } from "./story.js";
import { timeline } from "./timeline.js";
import { usageLoader } from "./usage.js";
import { chip, status } from "./words.js";

const PAGE = 2000;

const isParked = (run) => run.status === "hibernated" || (run.status === "failed" && Boolean(run.stuck_on));

function outcome(run) {
  if (run.error) return h("section.card.outcome.bad", null, h("h2", null, "Why it stopped"), code.prose(run.error));
  if (!["done", "forged"].includes(run.status)) return null;
  const title = run.status === "forged" ? "Output, forged from what it had gathered" : "Output";
  return h("section.card.outcome.good", null, h("h2", null, title), code.value(run.output));
}

export function runView(id, back, onActed) {
  const [path, story, cards, closed] = [
    `runs/${encodeURIComponent(id)}`,
    new Story(),
    new Map(),
    new AbortController(),
  ];
  let [run, following, caughtUp] = [null, false, null];
  const loadUsage = usageLoader(path, story);

  const title = h("h1", { tabindex: -1 }, "Run");
  const [state, facts, verdict] = [h("span.state"), h("p.facts"), h("span", { role: "status" })];
  const [fault, lost] = [h("p.fault", { role: "alert" }), h("p.fault", { role: "alert" })];
  const attempt = (work) => () => work().then(() => fill(fault), (error) => fill(fault, error.message));
  const confirmation = h(
    "dialog.card",
    { "aria-label": "Cancel this run?" },
    h("h2", null, "Cancel this run?"),
    h("p.muted", null, "It stops for good. What it has already done is not undone."),
    h(
      "div.actions",
      null,
      button("", "Keep it", () => confirmation.close()),
      button(".danger", "Cancel it", attempt(stop)),
    ),
  );
  const cancel = button(".danger", "Cancel run", () => confirmation.showModal());
  const [questions, result, spending, budgets] = [h("div.questions"), h("div"), h("h2"), h("div.budgets")];
  const lanes = h("select", { "aria-label": "Lane", onchange: render });
  const showLanes = keyed(
    lanes,
    (lane) => lane.at,
    (lane) => h("option", { value: lane.at }, lane.at ? `${lane.name} ${lane.at}` : "The whole run"),
    () => {},
  );
  const vote = ensemble((at) => {
    lanes.value = lanes.value === at ? "" : at;
    render();
  });
  const [resume, entries] = [resumeForm(act), timeline(story)];
  const actions = h("div.actions", { hidden: true }, verdict, button("", "Verify chain", attempt(verify)), cancel);
  const body = h(
    "div.sections",
    { hidden: true },
    questions,
    result,
    vote.element,
    h("section", { "aria-label": "Budgets" }, h("div.heading", null, spending, lanes), budgets, resume.element),
    entries.element,
  );
  const header = h("header", null, h("div", null, h("div.title", null, title, state), facts), actions);
  const element = h("article.run", null, h("a.back", { href: back }, "← All"), header, lost, fault, body, confirmation);

  async function act(what, request) {
    learn(await post(`${path}/${what}`, request));
    if (what === "resume") title.focus({ preventScroll: true });
    onActed();
  }

  async function stop() {
    confirmation.close();
    title.focus();
    await act("cancel");
  }

  async function verify() {
    fill(verdict, chip("verifying", "busy"));
    const { whole, faults } = await get(`${path}/verify`).finally(() => fill(verdict));
    fill(
      verdict,
      chip(`${whole ? "whole" : "broken"} at ${new Date().toLocaleTimeString("en-GB")}`, whole ? "good" : "bad"),
    );
    if (!whole) throw new Error(`The audit chain is broken: ${faults.join("; ")}.`);
  }

  /** Answers can cross on their way here, so an older one is dropped. */
  function learn(news) {
    if (!run || news.updated >= run.updated) run = news;
  }

  async function refresh() {
    try {
      const news = await get(path);
      // The rows come first, since a question's card needs to know its lane.
      for (
        let more = !(following && news.status === "running") && caughtUp !== news.updated;
        more && !closed.signal.aborted;
      ) {
        const rows = await get(`${path}/audit`, { after: story.seq, limit: PAGE });
        rows.forEach((row) => story.add(row));
        more = rows.length === PAGE;
        if (!more) caughtUp = news.updated;
      }
      await loadUsage(news);
      learn(news);
      fill(lost);
      render();
      if (run.status === "running" && !following) stream();
    } catch (error) {
      if (error.status !== 404) throw error;
      refill(lost, id, () => error.message);
    }
  }

  async function stream() {
    following = true;
    try {
      for await (const rows of follow(path, story.seq, closed.signal)) {
        rows.forEach((row) => story.add(row));
        render();
      }
    } catch (error) {
      if (!(error instanceof Refusal || error instanceof TypeError || closed.signal.aborted)) throw error;
    } finally {
      following = false; // If the run goes on, the next refresh takes it up from the last row.
    }
  }

  function renderQuestions() {
    const open = new Set(run.questions.map((question) => question.at));
    for (const question of run.questions) {
      if (!cards.has(question.at)) {
        cards.set(question.at, questionCard(path, question, story.lanes.get(question.lane), act));
      }
    }
    for (const [at, card] of cards) if (!card.update(open.has(at))) cards.delete(at);
    arrange(questions, [...cards.values()].map((card) => card.element));
  }

  function render() {
    body.hidden = actions.hidden = false;
    refill(title, run.name, () => run.name);
    refill(state, [run.status, run.stuck_on], () => [status(run.status), run.stuck_on && ` on ${run.stuck_on}`]);
    refill(facts, id, () => {
      const started = new Date(run.created).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
      return [
        h("code", null, run.id),
        ` · tenant ${run.tenant}`,
        run.session && ` · session ${run.session}`,
        ` · ${started}`,
      ];
    });
    const over = !(isParked(run) || ["running", "escalated"].includes(run.status));
    cancel.hidden = over && cancel !== document.activeElement;
    renderQuestions();
    refill(result, [run.status, run.error], () => outcome(run));

    const all = [...story.lanes.values()];
    showLanes(all);
    lanes.hidden = all.length < 2;
    const chosen = lanes.value;
    const ensembles = all.filter((lane) => lane.declared === "ensemble");
    vote.update(
      ensembles.findLast(({ at }) => within(chosen, at)) ?? ensembles.at(-1),
      run.status === "running",
      chosen,
    );
    const lane = story.lanes.get(chosen || story.stalled[0]) ?? all[0];
    refill(spending, lane.at, () => (lane.at ? `Budgets of ${lane.name}` : "Budgets"));
    refill(budgets, [lane.used, lane.budgets, lane.stall], () => bars(lane));
    resume.update(isParked(run) || run.questions.some((question) => question.reason === "stall"));
    entries.update(chosen);
  }

  return { element, refresh, focus: () => title.focus(), close: () => closed.abort() };
}
