// The controls and lists. Text is only ever set as text, never parsed as markup.

const CLUSTERS_AT_ONCE = 30;
const MEMBERS_AT_ONCE = 40;
const MATCHES = 30;

const byId = (id) => document.getElementById(id);

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// The names in the order of the rows, with holes if the page has room for only some. Null if there are none.
async function unpackNames(content) {
  if (content.names) return unpackJson(content.names);
  if (!content.someNames) return null;
  const { steps, names } = await unpackJson(content.someNames);
  const all = Array(content.n).fill(undefined);
  let row = 0;
  steps.forEach((step, at) => (all[(row += step)] = names[at]));
  return all;
}

class View {
  constructor(content, tree, names, notes) {
    Object.assign(this, { tree, names, colours: content.colours, allNamed: Boolean(content.names) });
    this.notes = new Map(notes.map(([node, medoid, description]) => [node, { medoid, description }]));
    this.found = null; // the row that was searched for
    this.overview = new Overview(byId("overview"), this);
    const { count, height, stable, minSize } = content.cut;
    this.minSize = minSize;
    this.setCut({ count, stable, height: height === null ? null : parseHeight(height) });
    this.listen();
    if (content.someNames) {
      byId("hint").append(" There was room for only some names, so other rows, and the download, go by row number.");
    }
  }

  nameOf(row) {
    return this.names?.[row] ?? `row ${row}`;
  }

  isMeasured(node) {
    return this.notes.get(node)?.medoid >= 0;
  }

  medoidOf(node) {
    return this.isMeasured(node) ? this.notes.get(node).medoid : this.tree.central[node];
  }

  colourOf(node) {
    const number = this.clusters.numberOf(node);
    return number < 0 ? this.colours.neutral : this.colours.clusters[number % this.colours.clusters.length];
  }

  // The node itself if it has a description, or else the smallest subtree around it that has one.
  describedAround(node) {
    if (!this.notes.size) return null;
    while (!this.notes.has(node)) node = this.tree.parent[node];
    return node;
  }

  // A cut has one of `count`, `height` and `stable`, which lists its subtrees.
  setCut({ count = null, height = null, stable = null }) {
    const { tree } = this;
    const subtrees = stable ?? (count === null ? tree.byHeight(height) : tree.byCount(count));
    this.cut = { count, height, stable };
    this.count = subtrees.length;
    this.clusters = new Clusters(tree, subtrees, this.minSize ?? 1);
    this.lineHeight = stable ? null : (height ?? this.heightAbove(subtrees));
    this.listed = CLUSTERS_AT_ONCE;
    this.showCut();
    if (this.found === null) this.open(this.clusters.nodes[this.clusters.largestFirst[0]] ?? tree.root);
    else this.openAround(this.found);
  }

  // Midway between the highest merge within these subtrees and the lowest above them.
  heightAbove(subtrees) {
    const { tree } = this;
    const within = subtrees.reduce((most, node) => Math.max(most, tree.peak[node]), 0);
    const above = subtrees.reduce((least, node) => Math.min(least, tree.peak[tree.parent[node]]), Infinity);
    return subtrees.length === 1 ? within : (within + Math.max(within, Math.min(above, this.overview.range.top))) / 2;
  }

  open(node, from = 0) {
    this.opened = node;
    this.firstMember = from;
    this.show();
  }

  openAround(row) {
    const { tree, clusters } = this;
    const node = clusters.nodes[clusters.numberOf(row)] ?? row;
    const offset = tree.start[row] - tree.start[node];
    this.found = row;
    this.open(node, offset - (offset % MEMBERS_AT_ONCE));
  }

  show() {
    this.overview.draw(this.lineHeight);
    this.showClusters();
    this.showDetail();
    this.showMembers();
  }

  showCut() {
    const { count, height, stable } = this.cut;
    const { nodes, outside } = this.clusters;
    const fields = { count: this.count, height: height ?? "", "min-size": this.minSize ?? (stable ? "" : 1) };
    for (const [id, value] of Object.entries(fields)) {
      Object.assign(byId(id), { value, ariaInvalid: "false" });
    }
    byId("min-size").disabled = Boolean(stable);
    byId("summary").textContent =
      `${counted(this.tree.n, "row")} in ${counted(nodes.length, stable ? "stable cluster" : "cluster")}` +
      (outside ? `; ${outside.toLocaleString("en")} in none` : "");
    const python = Number.isFinite(height) ? height : `float("${height}")`;
    const where = stable ? '"stable"' : (count ?? `height=${python}`);
    byId("call").textContent = `gpuclust.cut(Z, ${where}${this.minSize > 1 ? `, min_size=${this.minSize}` : ""})`;
  }

  addEntry(list, node, onClick) {
    const entry = add(add(list, "li"), "button", "entry");
    const number = this.clusters.numberOf(node);
    const badge = add(entry, "span", "badge", number < 0 ? "none" : number);
    badge.style.background = number < 0 ? this.colours.none : this.colourOf(node);
    entry.addEventListener("click", onClick);
    return entry;
  }

  showClusters() {
    const { tree, clusters } = this;
    const { scrollTop } = byId("clusters");
    byId("clusters").replaceChildren();
    const largest = tree.size[clusters.nodes[clusters.largestFirst[0]]];
    for (const number of clusters.largestFirst.subarray(0, this.listed)) {
      const node = clusters.nodes[number];
      const entry = this.addEntry(byId("clusters"), node, () => this.open(node));
      entry.ariaCurrent = String(clusters.numberOf(this.opened) === number);
      const line = add(entry, "span");
      add(line, "b", "size", counted(tree.size[node], "row"));
      line.append(` · ${this.isMeasured(node) ? "most typical" : "most central"}: ${shortened(this.nameOf(this.medoidOf(node)), 90)}`);
      const bar = add(entry, "span", "bar");
      Object.assign(bar.style, { width: `${(100 * tree.size[node]) / largest}%`, background: this.colourOf(node) });
      add(entry, "span", "quiet", this.notes.get(node)?.description);
    }
    byId("clusters").scrollTop = scrollTop;
    byId("more-clusters").hidden = clusters.nodes.length <= this.listed;
  }

  showDetail() {
    const { tree, clusters, opened } = this;
    const number = clusters.numberOf(opened);
    const size = counted(tree.size[opened], "row");
    const kind = number < 0 ? "Branch" : `${clusters.nodes[number] === opened ? "Cluster" : "Part of cluster"} ${number}`;
    byId("heading").textContent = `${kind}: ${size}`;
    byId("up").disabled = opened === tree.root;
    const basis = this.isMeasured(opened) ? "Most typical" : "Most central in the tree";
    byId("typical").textContent = `${basis}: ${this.nameOf(this.medoidOf(opened))}`;

    const described = this.describedAround(opened);
    const sentence = described === tree.root && opened !== tree.root ? "" : this.notes.get(described)?.description;
    byId("description").replaceChildren();
    for (const phrase of sentence ? sentence.split(/(?<=\)); /) : []) add(byId("description"), "li", "", phrase);
    byId("caveat").textContent =
      sentence && described !== opened ? `This describes the branch of ${counted(tree.size[described], "row")} around it.` : "";

    const undrawn = drawSubtree(byId("subtree"), this, opened);
    byId("undrawn").textContent = undrawn ? `Not drawn: ${counted(undrawn, "row")} on thin side branches.` : "";
  }

  showMembers() {
    const { tree, opened, firstMember } = this;
    const size = tree.size[opened];
    const last = Math.min(firstMember + MEMBERS_AT_ONCE, size);
    const [from, to, of] = [firstMember + 1, last, size].map((count) => count.toLocaleString("en"));
    byId("members-heading").textContent = size > MEMBERS_AT_ONCE ? `Members ${from} to ${to} of ${of}` : "Members";
    Object.assign(byId("earlier"), { hidden: size <= MEMBERS_AT_ONCE, disabled: firstMember === 0 });
    Object.assign(byId("later"), { hidden: size <= MEMBERS_AT_ONCE, disabled: last === size });
    byId("members").replaceChildren();
    for (const row of tree.order.subarray(tree.start[opened] + firstMember, tree.start[opened] + last)) {
      const item = add(byId("members"), "li", row === this.found ? "found" : "");
      if (this.names?.[row] !== undefined) add(item, "span", "quiet", row).title = "Row number";
      add(item, "span", "name", this.nameOf(row));
    }
  }

  // Rows of this very name, then the row of this number, then rows whose names contain the query.
  matches(query) {
    const folded = (text) => text?.normalize().toLowerCase();
    const [wanted, whole, partial] = [folded(query), [], []];
    this.searchable ??= this.names?.map(folded) ?? [];
    this.searchable.forEach((name, row) => {
      if (name?.includes(wanted)) (name === wanted ? whole : partial).push(row);
    });
    const number = Number(/^(?:row )?(\d+)$/.exec(wanted)?.[1]);
    const rows = whole.concat(number < this.tree.n && !whole.includes(number) ? [number] : []);
    return rows.concat(partial.filter((row) => row !== number));
  }

  showMatches() {
    const [list, query] = [byId("matches"), byId("search").value.trim()];
    list.replaceChildren();
    list.hidden = !query;
    if (!query) {
      this.found = null;
      return this.show();
    }
    const rows = this.matches(query);
    for (const row of rows.slice(0, MATCHES)) {
      const entry = this.addEntry(list, row, () => {
        list.hidden = true;
        this.openAround(row);
        document.querySelector("#members .found").scrollIntoView({ block: "nearest" });
      });
      add(entry, "span", "name", this.nameOf(row));
    }
    if (!rows.length) add(list, "li", "quiet", "No row matches.");
    if (rows.length > MATCHES) add(list, "li", "quiet", `and ${(rows.length - MATCHES).toLocaleString("en")} more`);
  }

  download() {
    const file = new Blob([labelsAsCsv(this.clusters, this.allNamed ? this.names : null)], { type: "text/csv" });
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "clusters.csv" });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  listen() {
    const on = (id, type, handler) => byId(id).addEventListener(type, handler);
    const onValue = (id, parse, isValid, use) =>
      on(id, "change", ({ target }) => {
        const value = parse(target.value);
        if (isValid(value)) use(value);
        else target.ariaInvalid = "true";
      });
    const isCount = (count) => Number.isInteger(count) && count >= 1 && count <= this.tree.n;
    onValue("count", Number, isCount, (count) => this.setCut({ count }));
    onValue("height", parseHeight, (height) => !Number.isNaN(height), (height) => this.setCut({ height }));
    onValue("min-size", Number, isCount, (size) => {
      this.minSize = size;
      this.setCut(this.cut);
    });

    on("cut", "pointerdown", (event) => byId("cut").setPointerCapture(event.pointerId));
    on("cut", "pointermove", (event) => {
      if (byId("cut").hasPointerCapture(event.pointerId)) this.setCut({ height: this.overview.heightAt(event.clientY) });
    });
    on("cut", "keydown", (event) => {
      const count = this.count + { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!isCount(count)) return;
      event.preventDefault();
      this.setCut({ count });
    });

    byId("logarithmic").checked = this.overview.logarithmic;
    on("logarithmic", "change", ({ target }) => {
      this.overview.logarithmic = target.checked;
      this.show();
    });
    on("up", "click", () => this.open(this.tree.parent[this.opened]));
    on("earlier", "click", () => this.open(this.opened, this.firstMember - MEMBERS_AT_ONCE));
    on("later", "click", () => this.open(this.opened, this.firstMember + MEMBERS_AT_ONCE));
    on("more-clusters", "click", () => {
      this.listed *= 2;
      this.showClusters();
    });
    on("search", "input", () => this.showMatches());
    on("search", "keydown", ({ key }) => key === "Enter" && byId("matches").querySelector("button")?.click());
    addEventListener("click", ({ target }) => {
      if (!target.closest?.("#matches")) byId("matches").hidden = target.id !== "search" || !target.value.trim();
    });
    on("download", "click", () => this.download());
    new ResizeObserver(() => this.overview.width === byId("overview").clientWidth || this.show()).observe(byId("overview"));
  }
}

// NaN for anything but a number. Python writes infinity as "inf".
function parseHeight(text) {
  return text.trim() ? Number(text.trim().replace(/inf$/i, "Infinity")) : NaN;
}

async function start() {
  const content = JSON.parse(byId("content").textContent);
  const parts = await Promise.all([Tree.unpack(content), unpackNames(content), unpackJson(content.notes)]);
  globalThis.view = new View(content, ...parts);
  document.body.dataset.ready = performance.now();
}

start().catch((error) => {
  byId("summary").textContent = `This browser could not show the tree: ${error}`;
});
