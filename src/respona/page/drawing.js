// Panels as Plotly figures. Each field is explained in panels.py.
"use strict";

async function unpack(holder) {
  const text = atob(holder.content.textContent), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Running the library takes a moment, so it waits until the table shows.
const librarySource = unpack(document.getElementById("library"));
const loadLibrary = async () => add(document.head, "script", { text: await librarySource });

// Plotly reads some HTML in its labels.
const inert = (text = "") => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function traceOf(mark) {
  const { kind, x = [], y = [], colour = "#0072b2", size, opacity = 1, low, high, values } = mark;
  const trace = { x, y, opacity, name: inert(mark.name), showlegend: Boolean(mark.name) && !values, hoverinfo: "x+y" };
  const colorscale = { signed: "RdBu", ink: [[0, "white"], [1, colour]] }[mark.scale] ?? "Viridis";
  const colorbar = { title: { text: inert(mark.name), side: "right" }, thickness: 10, outlinewidth: 0 };
  const colours = { colorscale, colorbar, showscale: Boolean(mark.name && values) };
  const line = { color: colour, width: 1.3 * (size ?? 1.4) };
  if (mark.right) trace.yaxis = "y2";
  switch (kind) {
    case "line":
      return { ...trace, mode: x.length > 1 ? "lines" : "markers", line };
    case "steps":
      return { ...trace, y: [...y, y.at(-1)], mode: "lines", line: { ...line, shape: "hv" } };
    case "band": {
      const outline = { x: [...x, ...[...x].reverse()], y: [...low, ...[...high].reverse()] };
      return { ...trace, ...outline, mode: "none", fill: "toself", fillcolor: colour + "40", hoverinfo: "skip" };
    }
    case "ticks":
      return { ...trace, mode: "markers", marker: { symbol: "line-ns-open", size: size ?? 6, color: colour } };
    case "dots": {
      const marker = { size: 1.4 * (size ?? 4), color: values ?? colour, ...colours };
      const reach = (ends) => ends.map((end, at) => (end === null ? 0 : Math.abs(end - y[at])));
      const error_y = low && { array: reach(high), arrayminus: reach(low), width: 0, thickness: 1, color: colour };
      return { ...trace, mode: "markers", marker, error_y: error_y ?? {}, customdata: mark.rows };
    }
    case "shades": {
      const [dx, dy] = [(x[1] - x[0]) / values[0].length, (y[1] - y[0]) / values.length];
      const range = mark.scale === "signed" ? { zmin: -1, zmax: 1 } : {};
      return { type: "heatmap", z: values, x0: x[0] + dx / 2, dx, y0: y[0] + dy / 2, dy, ...colours, ...range, zorder: -1 };
    }
  }
}

function rulesOf({ kind, x, y, colour = "#0072b2", size = 0.7 }) {
  const rule = { type: "line", line: { color: colour, width: 1.3 * size } };
  if (kind === "level") return y.map((at) => ({ ...rule, xref: "x domain", x0: 0, x1: 1, y0: at, y1: at }));
  return kind === "upright" ? x.map((at) => ({ ...rule, yref: "y domain", y0: 0, y1: 1, x0: at, x1: at })) : [];
}

function axisOf(label, range, ticks) {
  const axis = { title: { text: inert(label), standoff: 6 }, automargin: true, zeroline: false, showgrid: false };
  const marks = ticks && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => inert(text)) };
  return { ...axis, showline: true, ticks: "outside", constrain: "domain", ...(range && { range }), ...marks };
}

async function draw(element, panel, choose) {
  if (!element.isConnected) return;
  const marks = panel.marks ?? [];
  const layout = {
    title: { text: inert(panel.title), x: 0.02, font: { size: 14 } },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c1c1c" },
    margin: { l: 55, r: 15, t: 35, b: 45 },
    legend: { font: { size: 10 }, orientation: "h", yref: "container", y: 0 },
    xaxis: { ...axisOf(panel.x_label, panel.x_range, panel.x_ticks), type: panel.log_x ? "log" : "linear" },
    yaxis: { ...axisOf(panel.y_label, panel.y_range, panel.y_ticks), ...(panel.equal && { scaleanchor: "x" }) },
    shapes: marks.flatMap(rulesOf),
  };
  if (panel.right_label) layout.yaxis2 = { ...axisOf(panel.right_label), overlaying: "y", side: "right", color: "#0072b2", tickmode: "auto" };
  if (panel.message) {
    layout.annotations = [{ text: inert(panel.message), showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 }];
    layout.xaxis.visible = layout.yaxis.visible = false;
  }
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  await Plotly.newPlot(element, marks.map(traceOf).filter(Boolean), layout, { ...config, toImageButtonOptions: { format: "svg" } });
  element.on("plotly_click", ({ points: [point] }) => point.customdata === undefined || choose(point.customdata));
}

let turn; // panels are drawn one at a time, so that each shows as soon as it is ready

function show(parent, panels, choose) {
  for (const panel of panels) {
    const element = add(parent, "div", { className: "panel" });
    const watcher = new IntersectionObserver((entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      watcher.disconnect();
      turn = (turn ?? loadLibrary()).then(() => draw(element, panel, choose)).catch(reportError).then(() => new Promise(requestAnimationFrame));
    }, { rootMargin: "200px" });
    watcher.observe(element);
  }
}
