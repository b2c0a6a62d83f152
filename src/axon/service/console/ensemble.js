// An ensemble's members side by side, with their votes.

import * as code from "./code.js";
import { button, h, keyed, refill } from "./dom.js";
import { chip, counted, duration } from "./words.js";

function standing({ name, vote }, count, running) {
  if (!vote) return running ? chip("working", "busy") : chip("no vote");
  if (vote.abstained != null) return chip("abstained", "bad");
  if (!count) return chip("voted");
  const camp = count.camps.findIndex((members) => members.includes(name));
  if (!count.reached) return chip(camp ? `answer ${camp + 1}` : "strongest answer", "wait");
  return camp ? chip("dissents", "wait") : chip("in the quorum", "good");
}

export function ensemble(choose) {
  const [heading, list] = [h("div.heading"), h("ul.members")];
  const element = h("section", { "aria-label": "Vote" }, heading, list);
  const showMembers = keyed(
    list,
    ({ member }) => member,
    ({ member }) => {
      const name = member.used ? button(".link", member.name, () => choose(member.at)) : h("b", null, member.name);
      return h("li.card", null, h("div.head", null, name, h("span")), h("div"), h("p.muted"));
    },
    (card, { member, count, running, chosen }) => {
      const [head, body, spent] = card.children;
      const { vote, used } = member;
      head.firstChild.setAttribute("aria-pressed", member.at === chosen);
      refill(head.lastChild, [!vote, count, running], () => standing(member, count, running));
      refill(body, !vote, () => vote && code.value(vote.abstained ?? vote.value));
      refill(spent, [used], () => used && `${counted(used.max_tokens, "token")} · ${duration(used.max_time)}`);
    },
  );
  return {
    element,
    update(lane, running, chosen) {
      element.hidden = !lane;
      if (!lane) return;
      const { name, count } = lane;
      refill(heading, [name, count], () => [
        h("h2", null, `The vote of ${name}`),
        count &&
        chip(`quorum of ${count.quorum} ${count.reached ? "reached" : "missed"}`, count.reached ? "good" : "wait"),
      ]);
      const members = lane.members.toSorted((a, b) => a.at.localeCompare(b.at, "en", { numeric: true }));
      showMembers(members.map((member) => ({ member, count, running, chosen })));
    },
  };
}
