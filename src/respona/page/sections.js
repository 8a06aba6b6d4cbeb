// Sections as HTML. Their panels are drawn one at a time, those in view first, and all before printing.

async function unpack(holder) {
  const text = atob(holder.content.textContent), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const librarySource = unpack(document.getElementById("library"));
const waiting = new Map(); // from each plot that is not yet drawn to what draws it
let isDrawing = false;

function drawNow(plot) {
  const drawIt = waiting.get(plot);
  waiting.delete(plot);
  try { drawIt(); } catch (error) { reportError(error); }
}

async function drawWaiting() {
  if (isDrawing) return;
  isDrawing = true;
  const source = await librarySource;
  const distance = (plot) => { const { top, bottom } = plot.getBoundingClientRect(); return Math.max(top - innerHeight, -bottom, 0); };
  while (waiting.size) {
    await new Promise((resume) => setTimeout(resume)); // clicks and painting come in between
    if (!window.Plotly) add(document.head, "script", { text: source });
    if (waiting.size) drawNow([...waiting.keys()].reduce((nearest, plot) => (distance(plot) < distance(nearest) ? plot : nearest)));
  }
  isDrawing = false;
}

addEventListener("beforeprint", () => window.Plotly && [...waiting.keys()].forEach(drawNow));

// Printing lays the page out anew, so page.css is told beforehand how it lies on screen.
function measureForPrint() {
  const PAPER_WIDTH = 700, width = document.body.offsetWidth, style = document.documentElement.style;
  if (matchMedia("print").matches) return;
  style.setProperty("--screen-width", `${width}px`);
  style.setProperty("--paper-zoom", Math.min(PAPER_WIDTH / width, 1));
  style.setProperty("--screen-columns", getComputedStyle(document.getElementById("explorer")).gridTemplateColumns);
}
new ResizeObserver(measureForPrint).observe(document.body);

function clear(element) {
  for (const plot of element.querySelectorAll(".plot")) if (!waiting.delete(plot)) Plotly.purge(plot);
  element.replaceChildren();
}

// `view` has the `place` of the section, and the table's `nameOf` and `choose`. With tabs, also `tab` and `onTab`.
function showSection(parent, section, view, heading = "h2") {
  if (heading) add(parent, heading, { textContent: section.title });
  if (section.caption) add(parent, "p", { className: "caption", textContent: section.caption });
  const inner = { ...view, place: [...view.place, section.title] }, panels = section.panels ?? [];
  if (section.tabs?.length) showTabs(parent, section.tabs, inner);
  let first = 0;
  for (const count of section.rows ?? []) {
    const row = add(parent, "div", { className: "row" });
    for (const panel of panels.slice(first, (first += count))) showPanel(row, panel, { ...inner, isStrip: true });
  }
  const areSmall = panels.length > 6 && panels.every((panel) => panel.height < 1);
  const grid = add(parent, "div", { className: areSmall ? "panels small" : "panels" });
  for (const panel of panels.slice(first)) showPanel(grid, panel, inner);
  const gallery = add(parent, "div", { className: "pictures" });
  for (const { source, caption } of section.pictures ?? []) {
    const figure = add(gallery, "figure");
    add(figure, "img", { src: source, alt: caption });
    add(figure, "figcaption", { textContent: caption });
  }
  for (const part of section.parts ?? []) showSection(add(parent, "section"), part, inner, "h3");
}

function showTabs(parent, tabs, view) {
  const bar = add(parent, "div", { className: "tabs", role: "tablist", hidden: tabs.length < 2 }), body = add(parent, "section", { className: "tab" });
  function open(tab) {
    for (const button of bar.children) button.ariaSelected = String(button.textContent === tab.title);
    clear(body);
    showSection(body, tab, view, null);
  }
  for (const tab of tabs) add(bar, "button", { textContent: tab.title, role: "tab", onclick: () => { open(tab); view.onTab?.(tab.title); } });
  open(tabs.find((tab) => tab.title === view.tab) ?? tabs[0]);
}

function showPanel(parent, panel, view) {
  const { width = 1, height = 1 } = panel;
  const figure = add(parent, "figure", { className: width >= 3 ? "panel whole" : width >= 2 ? "panel wide" : "panel" });
  figure.style.cssText = `--width: ${width}; --height: ${height}`;
  const caption = add(figure, "figcaption");
  add(caption, "b", { textContent: panel.title });
  const note = add(caption, "span", { className: "note" }); // a p value, or a latency, stays on one line
  (panel.note ?? "").split(/(\bp [<=] [\d.e-]+|Median latency \S+ s)/).forEach((textContent, at) => add(note, "span", { textContent, className: at % 2 ? "unbroken" : "" }));
  for (const { name, colour } of view.isStrip ? panel.marks.filter((mark) => mark.scale === "flat" && mark.name) : []) {
    const entry = add(caption, "span", { className: "key", textContent: name });
    entry.style.setProperty("--colour", colour ?? BLUE);
  }
  const plot = add(figure, "div", { className: "plot" });
  waiting.set(plot, () => draw(plot, panel, view));
  drawWaiting();
}
