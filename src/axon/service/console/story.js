// Folds a run's rows into its lanes and the entries of its timeline.

/** Whether the position `at` is that of `lane`, or inside it. */
export const within = (at, lane) => `${at}/`.startsWith(`${lane}/`);

/** What the rows of a run's chain have told so far. */
export class Story {
  /** The number of the last row. */
  seq = 0;
  /** Each has the `rows` of one thing that happened, such as a call and its result, and the `lane` that it is in. */
  entries = [];
  /** The agents, flows and ensembles of the run, by position. `usage.js` fills in their `budgets` and `used`. */
  lanes = new Map();
  /** The positions of the lanes that wait for more budget. */
  stalled = [];
  /** The row that decided each question, by the question's position. */
  decisions = new Map();
  /** What a shield stopped at each position, such as "arguments". */
  crossings = new Map();
  #questions = new Map();
  /** The entries of the calls that have not ended, by position. */
  #open = new Map();

  /** The lanes that new budgets would go to. The one at `first` leads. */
  stuckLanes(first) {
    const positions = new Set([first, ...this.stalled]);
    return [...positions].map((at) => this.lanes.get(at)).filter(Boolean);
  }

  /** Takes in the next row. One that is known already is ignored. */
  add(row) {
    if (row.seq <= this.seq) return;
    const event = Object.assign(row.data, row.content); // A sealed row's data has only placeholders.
    this.seq = row.seq;
    if (event.kind === "accepted" || event.kind === "started") this.#start(event);
    if (event.kind === "ended") this.stalled = event.stalled;
    if (event.kind === "breached") this.crossings.set(event.at, event.crossing);
    if (event.kind === "escalated") this.#questions.set(event.at, event);
    if (event.kind === "reviewed") this.decisions.set(event.at, row);
    const lane = this.#around(event.at).at(-1);
    this.#note(event, lane);
    this.#enter(row, lane);
  }

  /** The run's own lane opens when it is accepted, since in a cluster its members may start before it does. */
  #start(event) {
    if (!this.lanes.has(event.at)) {
      const used = { max_iterations: 0, max_tokens: 0, max_time: 0, max_cost: 0 };
      const lane = { budgets: {}, used, members: [] };
      const parent = this.#around(event.at).at(-1);
      if (parent?.declared === "ensemble") parent.members.push(lane);
      this.lanes.set(event.at, lane);
    }
    const { at, name, declared, output } = event;
    const lane = Object.assign(this.lanes.get(at), { at, name, declared, output });
    if (event.kind === "started") lane.started = event;
  }

  /** The lanes that a position is in, outermost first. */
  #around(at) {
    const steps = at.split("/");
    return steps.map((_, n) => this.lanes.get(steps.slice(0, n + 1).join("/"))).filter(Boolean);
  }

  /** Keeps what an event says of its own lane: a stall or a vote. */
  #note(event, own) {
    if (event.kind === "stalled") own.stall = event;
    if (event.kind === "continued") own.stall = null;
    if (event.kind === "counted") own.count = event;
    if (event.kind === "voted" && own.at === event.at) own.vote = event;
    // A member that a shield stopped at its input has no lane.
    else if (event.kind === "voted") own.members.push({ at: event.at, name: event.member, vote: event });
  }

  /** Gives a row an entry of the timeline, or adds it to that of its call. */
  #enter(row, lane) {
    const { kind, at, purpose } = row.data;
    const earlier = this.#open.get(at);
    if (kind === "checked" || kind === "answered") this.#open.delete(at);
    if (earlier && ["billed", "replied", "returned"].includes(kind)) {
      earlier.rows.push(row);
      return;
    }
    if (["claimed", "continued", "replied"].includes(kind) || purpose === "answer") return;
    const entry = { rows: [row], lane, question: this.#questions.get(at), crossing: this.crossings.get(at) };
    if (kind === "rejected") {
      // A script that the compiler refused is in no row but its reply.
      const reply = earlier?.rows.find(({ data }) => data.kind === "replied")?.data;
      if (!reply?.spoiled) entry.reply = reply?.text;
    }
    if (kind === "asked" || (kind === "called" && !row.data.child)) this.#open.set(at, entry);
    this.entries.push(entry);
  }
}
