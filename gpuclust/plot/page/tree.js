// The tree and its cuts. Nodes 0 to n - 1 are the rows, and merge t makes node n + t, as in Python.

async function unpackBytes(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackJson(text) {
  return JSON.parse(new TextDecoder().decode(await unpackBytes(text)));
}

async function unpackWords(text) {
  const bytes = await unpackBytes(text);
  const count = bytes.length / 4;
  const words = new Int32Array(count);
  for (let at = 0; at < count; at++) {
    words[at] = bytes[at] | (bytes[count + at] << 8) | (bytes[2 * count + at] << 16) | (bytes[3 * count + at] << 24);
  }
  return words;
}

class Tree {
  static async unpack(content) {
    const parts = [content.order, content.meetings, content.lowSteps, content.highSteps];
    return new Tree(...(await Promise.all(parts.map(unpackWords))), content.spareBits);
  }

  // The rows of a node are order[start[node]] and the size[node] - 1 after it.
  constructor(order, meetings, lowSteps, highSteps, spareBits) {
    const n = order.length;
    const nodes = (Type) => new Type(2 * n - 1);
    const [left, right, start, size, firstRow, central, parent] = Array(7).fill(Int32Array).map(nodes);
    const [height, peak, totalDistance] = Array(3).fill(Float64Array).map(nodes);
    const mergeBefore = new Int32Array(n); // the node at which each position meets the one before
    const endingAt = order.slice();
    const startingAt = order.slice();
    for (let at = 0; at < n; at++) {
      const row = order[at];
      start[row] = at;
      size[row] = 1;
      firstRow[row] = central[row] = row;
    }
    const bits = new DataView(new ArrayBuffer(8));
    for (let t = 0; t < n - 1; t++) {
      const node = n + t;
      const a = (left[node] = endingAt[meetings[t] - 1]);
      const b = (right[node] = startingAt[meetings[t]]);
      parent[a] = parent[b] = mergeBefore[meetings[t]] = node;
      start[node] = start[a];
      size[node] = size[a] + size[b];
      startingAt[start[node]] = endingAt[start[node] + size[node] - 1] = node;
      firstRow[node] = Math.min(firstRow[a], firstRow[b]);

      bits.setInt32(0, bits.getInt32(0) + highSteps[t]);
      bits.setInt32(4, bits.getInt32(4) + lowSteps[t]);
      height[node] = bits.getFloat64(0);
      peak[node] = Math.max(height[node], peak[a], peak[b]);

      // The row with the least total cophenetic distance to the rest of the node.
      const byA = totalDistance[a] + height[node] * size[b];
      const byB = totalDistance[b] + height[node] * size[a];
      central[node] = central[(byA === byB ? size[a] >= size[b] : byA < byB) ? a : b];
      totalDistance[node] = Math.min(byA, byB);
    }
    Object.assign(this, { n, order, left, right, start, size, firstRow, central, parent, height, peak, mergeBefore });
    this.root = 2 * n - 2;
    this.spareBits = BigInt(spareBits);
  }

  // The highest subtrees for which `isWhole` holds, from left to right. No recursion: a tree can be a million deep.
  subtrees(top, isWhole) {
    const found = [];
    for (const stack = [top]; stack.length; ) {
      const node = stack.pop();
      if (node < this.n || isWhole(node)) found.push(node);
      else stack.push(this.right[node], this.left[node]);
    }
    return found;
  }

  holds(node, inner) {
    return this.start[node] <= this.start[inner] && this.end(inner) <= this.end(node);
  }

  end(node) {
    return this.start[node] + this.size[node];
  }

  byCount(count) {
    return this.subtrees(this.root, (node) => node <= this.root - (count - 1));
  }

  byHeight(height) {
    const limit = height < 0 ? -1 : this.rounded(height);
    return this.subtrees(this.root, (node) => this.peak[node] <= limit);
  }

  // As the heights in the page are, so that one which differs from the cut only by rounding is not above it.
  rounded(height) {
    const bits = new DataView(new ArrayBuffer(8));
    bits.setFloat64(0, Math.abs(height));
    const level = (bits.getBigUint64(0) + (1n << (this.spareBits - 1n))) >> this.spareBits;
    bits.setBigUint64(0, level << this.spareBits);
    return bits.getFloat64(0);
  }
}

// Flat clusters, numbered from 0 in the order of their first rows. Rows of subtrees under `minSize` get -1.
class Clusters {
  constructor(tree, subtrees, minSize) {
    const kept = Int32Array.from(subtrees).filter((node) => tree.size[node] >= minSize);
    const nodeOfRow = new Int32Array(tree.n);
    for (const node of kept) nodeOfRow[tree.firstRow[node]] = node;
    this.tree = tree;
    this.nodes = kept.map((node) => tree.firstRow[node]).sort().map((row) => nodeOfRow[row]);
    this.numberAt = new Int32Array(tree.n).fill(-1); // by position
    this.outside = tree.n;
    this.nodes.forEach((node, number) => {
      this.numberAt.fill(number, tree.start[node], tree.end(node));
      this.outside -= tree.size[node];
    });
    const ranks = Float64Array.from(this.nodes, (node, number) => (tree.n - tree.size[node]) * tree.n + number);
    this.largestFirst = Int32Array.from(ranks.sort(), (rank) => rank % tree.n);
  }

  // The cluster that holds all of a node, or -1.
  numberOf(node) {
    const number = this.numberAt[this.tree.start[node]];
    return number >= 0 && this.tree.holds(this.nodes[number], node) ? number : -1;
  }
}

// A leading apostrophe stops a spreadsheet from running a cell as a formula. Plain signed numbers need none.
function csvCell(text) {
  const safe = /^([=@\t\r]|[-+](?![0-9.]*$))/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// The byte order mark tells spreadsheets that this is UTF-8.
function labelsAsCsv(clusters, names) {
  const lines = [names ? "id,cluster" : "row,cluster"];
  for (let row = 0; row < clusters.tree.n; row++) {
    lines.push(`${names ? csvCell(names[row]) : row},${clusters.numberOf(row)}`);
  }
  return `\ufeff${lines.join("\n")}\n`;
}
