// Inside a capsule: the variables that scripts share. One that is declared again is let go, so that V8 can free it.

class SharedVariables {
  #visible = create(null); // For each name, a property descriptor.
  #replaced = create(null); // What the last script's variables took the place of.

  // Returns the object in which a new script finds those of its `names` that are earlier variables.
  // It has no others, since the script's functions keep it alive.
  scopeFor(names) {
    this.#replaced = create(null);
    const scope = create(null);
    for (let i = 0; i < names.length; i++) {
      if (names[i] in this.#visible) defineProperty(scope, names[i], this.#visible[names[i]]);
    }
    return scope;
  }

  // Keeps the variables of a script that has ended. `accessors` has a getter and a setter for each.
  keep(accessors) {
    const names = keys(accessors);
    for (let i = 0; i < names.length; i++) {
      const descriptor = SharedVariables.#describe(accessors, names[i]);
      if (!descriptor) continue;
      this.#replaced[names[i]] = this.#visible[names[i]];
      this.#visible[names[i]] = descriptor;
    }
  }

  // Drops the variables of the last script, and brings back those that they replaced.
  forgetLast() {
    for (const name in this.#replaced) {
      if (this.#replaced[name]) this.#visible[name] = this.#replaced[name];
      else delete this.#visible[name];
    }
    this.#replaced = create(null);
  }

  // A descriptor has no prototype, or it would inherit a `value` that a script gave to Object.prototype.
  static #describe(accessors, name) {
    let value;
    try {
      value = accessors[name];
    } catch {
      return null; // The script threw before it set this one.
    }
    try {
      accessors[name] = value;
    } catch {
      // A constant is kept by its value. Its accessors would keep all the variables of its script alive.
      return { __proto__: null, value };
    }
    return setPrototypeOf(getOwnPropertyDescriptor(accessors, name), null);
  }
}
