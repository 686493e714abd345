// All text from the user or the model enters the document as text nodes, never as markup.

const DEBOUNCE_MILLISECONDS = 300;
const ALTERNATIVE_COUNT = 3;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TREE = { width: 360, rowHeight: 22, rootX: 14, leafX: 170, labelX: 188, maxLabelLength: 16 };

const getElement = (id) => document.getElementById(id);

let languagePairs = [];
let wordElements = [];
let pendingRequest = null;
let debounceTimer = null;

function createElement(name, attributes = {}, text = "", namespace = document.body.namespaceURI) {
  const element = document.createElementNS(namespace, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

const createSvgElement = (name, attributes, text) => createElement(name, attributes, text, SVG_NAMESPACE);
const formatPercentage = (mass) => `${Math.round(100 * mass)}%`;

async function fetchJson(path, options) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("the server cannot be reached");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function showError(message) {
  getElement("error").textContent = message && `Error: ${message}.`;
  getElement("error").hidden = !message;
}

async function loadSettings() {
  const [languages, settings] = await Promise.all([fetchJson("languages"), fetchJson("frontend/settings")]);
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  languagePairs = languages.flatMap(({ code, targets }) => targets.map((target) => ({ source: code, target })));
  const options = languagePairs.map(({ source, target }) => new Option(`${names.get(source)} → ${names.get(target)}`));
  getElement("pair").replaceChildren(...options);
  getElement("pair").parentElement.hidden = names.size === 1 && names.has("und");
  getElement("api-key-field").hidden = !settings.keyRequired;
}

async function translateText() {
  clearTimeout(debounceTimer);
  pendingRequest?.abort();
  const request = (pendingRequest = new AbortController());
  const text = getElement("source").value;
  let result = { lines: [], alternatives: [] };
  let errorMessage = "";
  try {
    await settingsLoaded;
    const pair = languagePairs[getElement("pair").selectedIndex];
    getElement("source").lang = pair.source;
    getElement("output").lang = getElement("alternatives").lang = pair.target;
    if (text.trim()) {
      getElement("status").textContent = "Translating…";
      const parameters = { q: text, ...pair, alternatives: ALTERNATIVE_COUNT, api_key: getElement("api-key").value };
      result = await fetchJson("inspect", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(parameters),
        signal: request.signal,
      });
    }
  } catch (error) {
    errorMessage = error.message;
  }
  if (request.signal.aborted) return;
  getElement("status").textContent = "";
  showError(errorMessage);
  showResult(result);
}

function showResult({ lines, alternatives }) {
  wordElements = [];
  getElement("output").replaceChildren(...lines.map(createLineElement));

  const warnings = lines.flatMap((line, index) =>
    line.warnings.map((message) => (lines.length > 1 ? `Warning, line ${index + 1}: ${message}` : `Warning: ${message}`)),
  );
  getElement("warnings").replaceChildren(...warnings.map((message) => createElement("li", {}, message)));
  getElement("alternatives").replaceChildren(...alternatives.map((text) => createElement("li", { dir: "auto" }, text)));
  getElement("alternatives-section").hidden = alternatives.length === 0;

  const reason = lines.find((line) => line.no_trace_reason)?.no_trace_reason;
  getElement("tree-section").hidden = wordElements.length === 0 && !reason;
  getElement("tree-legend").hidden = wordElements.length === 0;
  getElement("tree-summary").textContent = reason ? `No tree: ${reason}.` : "";
  getElement("tree").replaceChildren();
  wordElements[0]?.click();
}

// Shows the line's exact text, and makes each traced word in it selectable.
function createLineElement(line) {
  const paragraph = createElement("p", { dir: "auto" });
  let offset = 0;
  for (const sentence of line.sentences) {
    for (const word of sentence.words) {
      const text = word.text.trim();
      const start = line.text.indexOf(text, offset);
      if (!text || start < 0) continue;
      paragraph.append(line.text.slice(offset, start), createWordElement(text, sentence.source, word.stops));
      offset = start + text.length;
    }
  }
  paragraph.append(line.text.slice(offset));
  return paragraph;
}

// A span, unlike a button, wraps and copies as part of the sentence.
function createWordElement(text, tokens, stops) {
  const element = createElement("span", { class: "word", role: "button" }, text);
  element.addEventListener("click", () => {
    for (const other of wordElements) {
      other.setAttribute("aria-pressed", other === element);
      other.tabIndex = other === element ? 0 : -1;
    }
    drawTree(text, tokens, stops);
  });
  wordElements.push(element);
  return element;
}

function handleWordKey(event) {
  const index = wordElements.indexOf(event.target);
  if (index < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = event.target.matches(":dir(rtl)") ? -1 : 1;
  const indicesByKey = {
    ArrowRight: index + step,
    ArrowLeft: index - step,
    Home: 0,
    End: wordElements.length - 1,
    Enter: index,
    " ": index,
  };
  const element = wordElements[indicesByKey[event.key]];
  if (!element) return;
  event.preventDefault();
  element.click();
  element.focus();
}

// Returns the subtree at (height, index). A node without a right child is represented by its left child.
function buildNode(height, index, leafCount, massByAddress) {
  if (height > 0 && (2 * index + 1) * 2 ** (height - 1) >= leafCount) {
    return buildNode(height - 1, 2 * index, leafCount, massByAddress);
  }
  const children = height === 0 ? [] : [0, 1].map((side) => buildNode(height - 1, 2 * index + side, leafCount, massByAddress));
  const mass = massByAddress.get(`${height},${index}`) ?? 0;
  return {
    height,
    children,
    mass,
    flow: children.reduce((sum, child) => sum + child.flow, mass),
    row: height === 0 ? index : (children[0].row + children[1].row) / 2,
    firstLeaf: index * 2 ** height,
    endLeaf: Math.min((index + 1) * 2 ** height, leafCount),
  };
}

const listNodes = (node) => [node, ...node.children.flatMap(listNodes)];

function drawTree(word, tokens, stops) {
  const massByAddress = new Map(stops.map(({ height, index, mass }) => [`${height},${index}`, mass]));
  const root = buildNode(Math.ceil(Math.log2(tokens.length)), 0, tokens.length, massByAddress);
  const nodes = listNodes(root);
  const top = nodes.reduce((best, node) => (node.mass > best.mass ? node : best));
  const getX = (node) => TREE.leafX - ((TREE.leafX - TREE.rootX) * node.height) / Math.max(root.height, 1);
  const getY = (node) => TREE.rowHeight * (node.row + 0.5);

  const span = tokens.slice(top.firstLeaf, Math.min(top.endLeaf, tokens.length - 1)).join("").trim();
  let location = `the node over “${span}”`;
  if (top === root) location = "the root";
  else if (top.height === 0) location = top.endLeaf === tokens.length ? "the end of the sentence" : `the leaf “${span}”`;
  const summary = `“${word}” was read most at ${location} (${formatPercentage(top.mass)}).`;
  getElement("tree-summary").textContent = summary;

  const viewBox = `0 0 ${TREE.width} ${TREE.rowHeight * tokens.length}`;
  const svg = createSvgElement("svg", { viewBox, role: "img", "aria-label": summary });
  svg.append(
    createSvgElement("rect", {
      x: TREE.labelX - 5,
      y: TREE.rowHeight * top.firstLeaf,
      width: TREE.width - TREE.labelX + 5,
      height: TREE.rowHeight * (top.endLeaf - top.firstLeaf),
      rx: 4,
    }),
  );
  for (const node of nodes) {
    for (const child of node.children) {
      const middleX = (getX(node) + getX(child)) / 2;
      const d = `M${getX(node)},${getY(node)} C${middleX},${getY(node)} ${middleX},${getY(child)} ${getX(child)},${getY(child)}`;
      svg.append(createSvgElement("path", { d, class: child.flow >= 0.02 ? "flow" : "", "stroke-width": 1 + 8 * child.flow }));
    }
  }
  for (const node of nodes) {
    const isStop = node.mass >= 0.01;
    const radius = isStop ? 2 + 9 * Math.sqrt(node.mass) : 2;
    const circle = createSvgElement("circle", { cx: getX(node), cy: getY(node), r: radius, class: isStop ? "stop" : "" });
    circle.append(createSvgElement("title", {}, `Height ${node.height}: ${formatPercentage(node.mass)}`));
    svg.append(circle);
    if (node.height > 0) continue;
    svg.append(createSvgElement("text", { x: TREE.labelX, y: getY(node) }, formatToken(tokens, node.row)));
    if (isStop) {
      svg.append(createSvgElement("text", { x: TREE.width - 4, y: getY(node), class: "mass" }, formatPercentage(node.mass)));
    }
  }
  getElement("tree").replaceChildren(svg);
}

function formatToken(tokens, index) {
  if (index === tokens.length - 1) return "(end)";
  const characters = [...(tokens[index].trim() || "␣")];
  return characters.slice(0, TREE.maxLabelLength).join("") + (characters.length > TREE.maxLabelLength ? "…" : "");
}

const settingsLoaded = loadSettings();
settingsLoaded.catch((error) => showError(error.message));

getElement("form").addEventListener("submit", (event) => {
  event.preventDefault();
  translateText();
});
getElement("source").addEventListener("input", () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(translateText, DEBOUNCE_MILLISECONDS);
});
getElement("source").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translateText();
});
getElement("pair").addEventListener("change", translateText);
getElement("api-key").addEventListener("change", translateText);
getElement("output").addEventListener("keydown", handleWordKey);
