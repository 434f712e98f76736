// The tree behind a treemap or flame graph. Nodes are made only when their parent comes into view.
"use strict";

// As parts of all their siblings: what is too small to click, and how much of that shares one tile.
const SMALLEST_SHARE = 1 / 400;
const GROUP_SHARE = 1 / 40;

class Tree {
  /** With a `test`, only the matches count, with what lies below them. */
  constructor(view, test) {
    const { parents, names, own } = view;
    const kept = new Uint8Array(parents.length);
    parents.forEach((parent, at) => (kept[at] = !test || (at > 0 && (kept[parent] || test([names[at]])))));
    this.view = view;
    this.totals = own.map((amount, at) => amount * kept[at]);
    this.below = new Map();
    for (let at = parents.length - 1; at > 0; at--) {
      if (!this.totals[at]) continue;
      this.totals[parents[at]] += this.totals[at];
      if (!this.below.has(parents[at])) this.below.set(parents[at], []);
      this.below.get(parents[at]).push(at);
    }
    this.whole = own.reduce((sum, amount) => sum + amount, 0);
    this.root = this.node(0, null);
  }

  node(at, parent) {
    const { names, colours, notes } = this.view;
    const [name, colour, note] = [names, colours, notes].map((column) => texts[column[at]]);
    return { parent, name, colour, note, total: this.totals[at], members: this.below.get(at) ?? [] };
  }

  group(members, parent) {
    if (members.length === 1) return this.node(members[0], parent);
    const name = `${digits(members.length)} smaller`;
    return { parent, name, colour: parent.colour, note: "", total: this.sum(members), members, isGroup: true };
  }

  sum(members) {
    return members.reduce((sum, at) => sum + this.totals[at], 0);
  }

  /** Largest first, and a few hundred at most: small ones are in groups that open like any node. */
  children(node) {
    return (node.children ??= this.grouped(node.members).map((members) => this.group(members, node)));
  }

  grouped(members) {
    const all = this.sum(members);
    const groups = [];
    let room = 0;
    for (const at of [...members].sort((a, b) => this.totals[b] - this.totals[a] || a - b)) {
      if (room <= 0) {
        groups.push([]);
        room = this.totals[at] < all * SMALLEST_SHARE ? all * GROUP_SHARE : 0;
      }
      groups.at(-1).push(at);
      room -= this.totals[at];
    }
    return groups;
  }

  /** The nodes down from `focus` for which `opens(node, depth)` holds, and their children above `least`. */
  inView(focus, least, opens) {
    const shown = [{ node: focus, depth: 0, above: "" }];
    for (const [number, entry] of shown.entries()) {
      const { node, depth } = entry;
      if (depth && (node.isGroup || !opens(node, depth))) continue;
      for (const child of this.children(node).filter(({ total }) => !depth || total >= least)) {
        shown.push({ node: child, depth: depth + 1, above: String(number) });
        entry.isOpen = true;
      }
    }
    return shown;
  }
}
