// Folds a run's rows into its lanes and the entries of its timeline.

const DEFAULT_ITERATIONS = 25;

export const within = (at, lane) => `${at}/`.startsWith(`${lane}/`);

export class Story {
  seq = 0;
  /** Each has the `rows` of one thing that happened, such as a call and its result, and the `lane` that it is in. */
  entries = [];
  /** The agents, flows and ensembles of the run, by position. */
  lanes = new Map();
  /** The positions of the lanes that wait for more budget. */
  stalled = [];
  #open = new Map();

  add(row) {
    if (row.seq <= this.seq) return;
    const event = row.data;
    this.seq = row.seq;
    if (event.kind === "accepted" || event.kind === "started") this.#start(event);
    if (event.kind === "ended") this.stalled = event.stalled;
    const lanes = this.#around(event.at);
    this.#count(event, lanes);
    this.#enter(row, lanes.at(-1));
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
    const { at, name, declared, output, budgets } = event;
    const lane = Object.assign(this.lanes.get(at), { at, name, declared, output, started: event.kind === "started" });
    for (const [budget, limit] of Object.entries(budgets)) lane.budgets[budget] ??= limit;
    if (lane.started && declared === "agent") lane.budgets.max_iterations ??= DEFAULT_ITERATIONS;
  }

  #around(at) {
    const steps = at.split("/");
    return steps.map((_, n) => this.lanes.get(steps.slice(0, n + 1).join("/"))).filter(Boolean);
  }

  #count(event, lanes) {
    const own = lanes.at(-1);
    if (event.kind === "stalled") own.stall = event;
    if (event.kind === "continued") own.stall = null;
    if (event.kind === "counted") own.count = event;
    if (event.kind === "voted" && own.at === event.at) own.vote = event;
    // A member that a shield stopped at its input has no lane.
    else if (event.kind === "voted") own.members.push({ at: event.at, name: event.member, vote: event });
    if (event.kind === "resumed") {
      for (const [name, limit] of Object.entries(event.budgets)) own.budgets[name] = limit ?? own.budgets[name];
    }
  }

  #enter(row, lane) {
    const { kind, at, purpose } = row.data;
    const earlier = this.#open.get(at);
    if (kind === "checked" || kind === "answered") this.#open.delete(at);
    if (earlier && ["billed", "replied", "returned"].includes(kind)) return void earlier.rows.push(row);
    if (["claimed", "continued", "replied"].includes(kind) || purpose === "answer") return;
    // A script that the compiler refused is in no row but its reply.
    const reply = kind === "rejected" ? earlier?.rows.find(({ data }) => data.kind === "replied")?.data : null;
    const entry = { rows: [row], lane, reply: reply?.spoiled ? null : reply?.text };
    if (kind === "asked" || (kind === "called" && !row.data.child)) this.#open.set(at, entry);
    this.entries.push(entry);
  }
}
