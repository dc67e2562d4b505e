// Trees as SVG. Text is only ever set as text, never parsed as markup.

const SVG = "http://www.w3.org/2000/svg";

function shape(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function shortened(text, length) {
  const letters = [...text.slice(0, 2 * length + 2)];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

// What to draw of a subtree: its `tips` (rows, and subtrees shown as wedges), and the merges between neighbouring tips.
// Of side branches too narrow to tell apart, only the one that joins highest is kept in each stretch.
function outline(tree, top, wedges, drawnWhole) {
  const widest = tree.size[top] <= drawnWhole ? 0 : tree.size[top] / wedges;
  const tips = [];
  let stretch = -1;
  let narrowAt = -1; // where among the tips this stretch's narrow one is
  const joinsAt = (node) => tree.height[tree.parent[node]];
  for (const node of tree.subtrees(top, (node) => tree.size[node] <= widest && tree.height[node] < Infinity)) {
    const here = Math.floor((2 * tree.start[node]) / widest);
    if (tree.size[node] >= widest / 2) {
      tips.push(node);
    } else if (here !== stretch) {
      [stretch, narrowAt] = [here, tips.push(node) - 1];
    } else if ((joinsAt(node) - joinsAt(tips[narrowAt]) || tree.size[node] - tree.size[tips[narrowAt]]) > 0) {
      tips[narrowAt] = node;
    }
  }
  tips.sort((a, b) => tree.start[a] - tree.start[b]);
  const merges = tips.slice(1).map((tip, at) => {
    const between = tree.mergeBefore.subarray(tree.end(tips[at]), tree.start[tip] + 1);
    return { at, node: between.reduce((a, b) => Math.max(a, b)) };
  });
  return { tips, merges: merges.sort((a, b) => a.node - b.node) };
}

// The range of heights to show. It starts above 0 where even small subtrees are tall, and has room for a forest's links.
function heightRange(tree, { tips, merges }) {
  const heights = [...tips, ...merges.map((merge) => merge.node)].map((node) => tree.height[node]);
  const highest = Math.max(...heights.filter(Number.isFinite)) || 1;
  let rows = tips.reduce((sum, tip) => sum + tree.size[tip], 0) / 20;
  const ascending = [...tips].sort((a, b) => tree.height[a] - tree.height[b]);
  const low = tree.height[ascending.find((tip) => (rows -= tree.size[tip]) <= 0)];
  const floor = highest / 2 < low && low < highest ? low - (highest - low) / 2 : 0;
  const positive = heights.filter((height) => height > 0 && height < Infinity).sort((a, b) => a - b);
  const least = Math.max((positive[0] ?? highest) / 2, highest / 1e6); // where a logarithmic scale starts
  const usual = positive[positive.length >> 1] ?? highest;
  return { floor, least, usual, highest, top: highest + (highest - floor) * (heights.includes(Infinity) ? 0.1 : 0) };
}

// `span` gives the two ends of a tip along the leaves, and `point` turns (along, height) into "x,y".
function drawBranches(svg, view, { tips, merges }, span, point) {
  const { tree } = view;
  const branch = (node, tag, points, style) => {
    const element = shape(svg, tag, { points: points.join(" "), stroke: view.colourOf(node), class: "opens", ...style });
    shape(element, "title", {}, `${view.nameOf(view.medoidOf(node))} (${counted(tree.size[node], "row")})`);
    element.addEventListener("click", () => view.open(node));
  };
  // The subtree drawn so far that starts or ends at each tip.
  const parts = tips.map((node, at) => {
    const [from, to] = span(node, at);
    const part = { first: at, last: at, along: (from + to) / 2, height: tree.height[node] };
    if (node >= tree.n) {
      const corners = [point(from, 0), point(part.along, part.height), point(to, 0)];
      const tint = view.clusters.numberOf(node) < 0 ? 0.08 : 0.3;
      branch(node, "polygon", corners, { fill: view.colourOf(node), "fill-opacity": tint, "stroke-width": 0.7 });
    }
    return part;
  });
  for (const { at, node } of merges) {
    const [a, b, height] = [parts[at], parts[at + 1], tree.height[node]];
    const corners = [point(a.along, a.height), point(a.along, height), point(b.along, height), point(b.along, b.height)];
    const unjoined = height === Infinity ? { stroke: view.colours.none, "stroke-dasharray": "1 3" } : {};
    branch(node, "polyline", corners, { fill: "none", "stroke-width": 1.2, ...unjoined });
    parts[a.first] = parts[b.last] = { first: a.first, last: b.last, along: (a.along + b.along) / 2, height };
  }
}

function roundSteps(low, high) {
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= rough * 0.999);
  const steps = Array.from({ length: 7 }, (_, at) => Number(((Math.ceil(low / step) + at) * step).toPrecision(12)));
  return steps.filter((value) => value <= high);
}

// The whole tree, in which a cluster is as wide as it is large, with the cut across it.
class Overview {
  static MARGIN = { left: 58, right: 6, top: 16, bottom: 44 };

  constructor(svg, view) {
    Object.assign(this, { svg, view });
    this.outline = outline(view.tree, view.tree.root, 50, 200);
    this.range = heightRange(view.tree, this.outline);
    this.logarithmic = this.range.usual < this.range.highest / 40; // a few outliers would flatten the rest
    this.picture = shape(svg, "g", {});
    this.cut = shape(svg, "g", { id: "cut", tabindex: 0, role: "slider", "aria-label": "The cut" });
    shape(this.cut, "rect", { y: -7, width: "100%", height: 14, fill: "transparent" });
    shape(this.cut, "line", { x1: Overview.MARGIN.left, x2: "100%", stroke: "#1c1f23", "stroke-dasharray": "6 4" });
    shape(this.cut, "rect", { class: "handle", x: 2, y: -9, width: 52, height: 18, rx: 9, fill: "#1c1f23" });
    shape(this.cut, "text", { class: "number", x: 28, y: 4, "text-anchor": "middle" }, "↕ cut");
  }

  x(position) {
    const { left, right } = Overview.MARGIN;
    return left + ((this.width - left - right) * position) / this.view.tree.n;
  }

  // The heights at the bottom and the top, and the function that spaces them evenly, with its inverse.
  scale() {
    const { floor, least, highest, top } = this.range;
    if (!this.logarithmic) return { low: floor, high: top, to: (height) => height, from: (value) => value };
    const high = highest * (highest / least) ** ((top - highest) / (highest - floor));
    return { low: least, high, to: Math.log, from: Math.exp };
  }

  y(height) {
    const { low, high, to } = this.scale();
    const share = (to(Math.min(Math.max(height, low), high)) - to(low)) / (to(high) - to(low));
    return this.ground - share * (this.ground - Overview.MARGIN.top);
  }

  // Rounded to about a pixel, so that the number is short enough to type again.
  heightAt(clientY) {
    const { low, high, to, from } = this.scale();
    const pixels = this.ground - Overview.MARGIN.top;
    const above = Math.min(Math.max(this.ground - clientY + this.svg.getBoundingClientRect().top, 0), pixels + 6);
    const [height, next] = [above, above + 1].map((up) => from(to(low) + ((to(high) - to(low)) * up) / pixels));
    const unit = 10 ** Math.floor(Math.log10(next - height));
    return Number((Math.round(height / unit) * unit).toPrecision(12));
  }

  marks() {
    const { floor, least, highest } = this.range;
    if (!this.logarithmic || highest < 10 * least) return roundSteps(this.logarithmic ? least : floor, highest);
    const powers = Array.from({ length: 8 }, (_, at) => Math.ceil(Math.log10(least)) + at - 1);
    const marks = powers.flatMap((power) => [1, 3].map((times) => Number(`${times}e${power}`)));
    return marks.filter((height) => least <= height && height <= highest);
  }

  draw(cutHeight) {
    const { picture, view } = this;
    const { tree } = view;
    this.width = this.svg.clientWidth;
    this.ground = this.svg.clientHeight - Overview.MARGIN.bottom;
    picture.replaceChildren();
    if (view.opened !== tree.root) {
      const [x, end] = [this.x(tree.start[view.opened]), this.x(tree.end(view.opened))];
      shape(picture, "rect", { x, y: 4, width: Math.max(end - x, 2), height: this.ground - 4, fill: "#eef3fa" });
    }
    for (const height of this.marks()) {
      const label = height >= 1e7 || (height && height < 1e-4) ? height.toExponential() : height;
      shape(picture, "text", { class: "scale", x: 50, y: this.y(height) + 4, "text-anchor": "end" }, label);
    }
    const span = (node) => [this.x(tree.start[node] + 0.5), this.x(tree.end(node) - 0.5)];
    drawBranches(picture, view, this.outline, span, (x, height) => `${x},${this.y(height)}`);
    this.drawStrip();
    if (view.found !== null) {
      shape(picture, "path", { d: `M${this.x(tree.start[view.found] + 0.5)},${this.ground + 4} l-6,-11 h12 z` });
    }
    this.cut.setAttribute("transform", `translate(0, ${cutHeight === null ? 9 : this.y(cutHeight)})`);
    this.cut.setAttribute("aria-valuenow", view.clusters.nodes.length);
  }

  // Each cluster's colour and, where they fit, its number and size. One narrower than a pixel may be passed over.
  drawStrip() {
    const { picture, view } = this;
    const { tree, clusters } = view;
    const y = this.ground + 4;
    shape(picture, "rect", { x: this.x(0), y, width: this.x(tree.n) - this.x(0), height: 18, fill: "#e4e4e4" });
    for (let at = 0; at < tree.n; ) {
      const number = clusters.numberAt[at];
      const next = at + Math.ceil(tree.n / this.width);
      if (number < 0) {
        at = next;
        continue;
      }
      const node = clusters.nodes[number];
      const x = this.x(tree.start[node]);
      const width = Math.max(this.x(tree.end(node)) - x, 1);
      const bar = shape(picture, "rect", { class: "opens", x, y, width, height: 18, fill: view.colourOf(node) });
      shape(bar, "title", {}, `Cluster ${number}: ${counted(tree.size[node], "row")}`);
      bar.addEventListener("click", () => view.open(node));
      const write = (text, style, below) => {
        const place = { x: x + width / 2, y: y + below, "text-anchor": "middle" };
        if (width >= 7.5 * text.length + 2) shape(picture, "text", { class: style, ...place }, text);
      };
      write(String(number), "number", 13);
      write(tree.size[node].toLocaleString("en"), "scale", 33);
      at = Math.max(next, tree.end(node));
    }
  }
}

// A subtree on its side, with a line of text for each tip. Returns the number of rows that are left out.
function drawSubtree(svg, view, top) {
  const { tree } = view;
  const [line, width] = [16, svg.clientWidth];
  const drawn = outline(tree, top, 9, 30);
  const { floor, top: highest } = heightRange(tree, drawn);
  const ground = Math.round(width * 0.35);
  const x = (height) => ground - (ground - 4) * Math.min(Math.max((height - floor) / (highest - floor), 0), 1);
  svg.replaceChildren();
  svg.setAttribute("height", drawn.tips.length * line);
  drawBranches(svg, view, drawn, (_, at) => [at * line + 2, (at + 1) * line - 2], (y, height) => `${x(height)},${y}`);
  drawn.tips.forEach((node, at) => {
    const others = node < tree.n ? "" : ` and ${(tree.size[node] - 1).toLocaleString("en")} more`;
    const name = shortened(view.nameOf(view.medoidOf(node)), Math.max(Math.floor((width - ground) / 6.4) - others.length, 8));
    const text = shape(svg, "text", { class: "opens", x: ground + 6, y: at * line + 12 }, name);
    shape(text, "tspan", { class: "scale" }, others);
    text.addEventListener("click", () => view.open(node));
  });
  return drawn.tips.reduce((rest, node) => rest - tree.size[node], tree.size[top]);
}
