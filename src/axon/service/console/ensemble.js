// An ensemble's members side by side, with their votes.

import * as code from "./code.js";
import { button, h, keyed, refill, setText } from "./dom.js";
import { chip, counted, duration } from "./words.js";

/** How a member's vote stands. `count` is the ensemble's count of the votes, once there is one. */
function voteChip({ name, vote }, count, isRunning) {
  if (!vote && isRunning) return chip("working", "busy");
  if (!vote) return chip("no vote");
  if (vote.abstained != null) return chip("abstained", "bad");
  if (!count) return chip("voted");
  const rank = count.camps.findIndex((members) => members.includes(name)) + 1;
  if (count.reached && rank === 1) return chip("in the quorum", "good");
  if (count.reached) return chip("dissents", "wait");
  if (rank === 1) return chip("strongest answer", "wait");
  return chip(`answer ${rank}`, "wait");
}

function quorumChip({ quorum, reached }) {
  if (reached) return chip(`quorum of ${quorum} reached`, "good");
  return chip(`quorum of ${quorum} missed`, "wait");
}

/** The empty card of a member. One that never started has no lane to choose. */
function memberCard(member, choose) {
  const name = member.used ? button(".link", member.name, () => choose(member.at)) : h("b", null, member.name);
  return h("li.card", null, h("div.head", null, name, h("span")), h("div"), h("p.muted"));
}

function updateMemberCard(card, { member, count, isRunning, chosen }) {
  const [head, answer, spent] = card.children;
  const [name, standing] = head.children;
  const { vote, used } = member;
  name.setAttribute("aria-pressed", member.at === chosen);
  refill(standing, [Boolean(vote), count, isRunning], () => voteChip(member, count, isRunning));
  refill(answer, Boolean(vote), () => vote && code.value(vote.abstained ?? vote.value));
  setText(spent, used && `${counted(used.max_tokens, "token")} · ${duration(used.max_time)}`);
}

/** The section. `choose` is given the position of a member whose name is pressed. */
export function voteSection(choose) {
  const heading = h("div.heading");
  const list = h("ul.members");
  const element = h("section", { "aria-label": "Vote" }, heading, list);
  const showMembers = keyed(list, ({ member }) => member, ({ member }) => memberCard(member, choose), updateMemberCard);

  /** Shows the vote of an ensemble's lane, or nothing if there is none. `chosen` is the chosen lane's position. */
  function update(lane, { isRunning, chosen }) {
    element.hidden = !lane;
    if (!lane) return;
    const { name, count } = lane;
    refill(heading, [name, count], () => [h("h2", null, `The vote of ${name}`), count && quorumChip(count)]);
    const members = lane.members.toSorted((a, b) => a.at.localeCompare(b.at, "en", { numeric: true }));
    showMembers(members.map((member) => ({ member, count, isRunning, chosen })));
  }

  return { element, update };
}
