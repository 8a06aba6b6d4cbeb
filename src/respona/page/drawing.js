// A panel as a Plotly figure. Each field is explained in panels.py.

const BLUE = "#0072b2", FONT = { family: '"Helvetica Neue", Arial, sans-serif', size: 11, color: "#1c1c1c" };
const BLUE_TO_RED = ["#053061", "#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d", "#b2182b", "#67001f"];
const STRIP_BOTTOM = 100; // pixels. In a row, all plots end level, and their keys lie below.

// Plotly reads some HTML in its labels.
const inert = (text = "") => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function coloursOf({ scale, colour = BLUE, name, values, limit = 1 }, isStrip) {
  const stops = { signed: BLUE_TO_RED, ink: ["white", colour], flat: [colour, colour] }[scale];
  const colorscale = stops?.map((stop, at) => [at / (stops.length - 1), stop]) ?? "Viridis";
  const below = { orientation: "h", yref: "container", y: 0, yanchor: "bottom", ypad: 2, xpad: 4, tickangle: 0 };
  if (scale === "signed") Object.assign(below, { tickvals: [-limit, 0, limit], ticklabeloverflow: "allow", xpad: 16 });
  const title = { text: inert(name), side: isStrip ? "bottom" : "right", font: { size: 10 } };
  const colorbar = { title, thickness: 8, outlinewidth: 0, tickfont: { size: 10 }, xpad: 2, ...(isStrip && below) };
  const range = scale === "signed" && { zmin: -limit, zmax: limit, cmin: -limit, cmax: limit };
  return { colorscale, colorbar, showscale: Boolean(name && values) && scale !== "flat", ...range };
}

// `nameOf` gives the name of a row of the page's table.
function tracesOf(mark, isStrip, nameOf) {
  const { kind, x = [], y = [], colour = BLUE, size, opacity = 1, low, high, values, rows } = mark;
  const names = rows?.map((row) => inert(nameOf(row))) ?? mark.labels?.map((label) => inert(label));
  const trace = { x, y, opacity, name: inert(mark.name), showlegend: Boolean(mark.name) && !values, hoverinfo: "x+y", meta: { rows } };
  const line = { color: colour, width: 1.3 * (size ?? 1.4) };
  switch (kind) {
    case "line":
      return [{ ...trace, mode: x.length > 1 ? "lines" : "markers", line }];
    case "steps":
      return [{ ...trace, y: [...y, y.at(-1)], mode: "lines", line: { ...line, shape: "hv" } }];
    case "band":
      return [{ ...trace, ...outlineOf(x, low, high), mode: "none", fill: "toself", fillcolor: colour + "40", hoverinfo: "skip" }];
    case "ticks":
      return [{ ...trace, mode: "markers", hoverinfo: "skip", marker: { symbol: "line-ns-open", size: size ?? 6, color: colour } }];
    case "dots": {
      const marker = { size: 1.4 * (size ?? 4), color: values ?? colour, ...(values && coloursOf(mark, isStrip)) };
      const reach = (ends) => ends.map((end, at) => (end === null ? 0 : Math.abs(end - y[at])));
      const error_y = low ? { array: reach(high), arrayminus: reach(low), width: 0, thickness: 1, color: colour + "90" } : {};
      return [{ ...trace, mode: "markers", marker, error_y, ...(names && { text: names, hoverinfo: "text+y" }) }];
    }
    case "shades": {
      const [dx, dy] = [(x[1] - x[0]) / values[0].length, (y[1] - y[0]) / values.length];
      const places = { x0: x[0] + dx / 2, dx, y0: y[0] + dy / 2, dy };
      const hover = names ? { text: values.map((row, at) => row.map(() => names[at])), hoverinfo: "text+x+z" } : { hoverinfo: "x+y+z" };
      const shades = { type: "heatmap", z: values, ...places, ...coloursOf(mark, isStrip), ...hover, hoverongaps: false, meta: { rows } };
      const key = { x: [null], y: [null], mode: "markers", marker: { symbol: "square", size: 10, color: colour }, name: trace.name, showlegend: true };
      return mark.scale === "flat" && mark.name ? [shades, key] : [shades];
    }
  }
  return [];
}

// A band is one shape for each run of known values.
function outlineOf(x, low, high) {
  const outline = { x: [], y: [] };
  let run = [];
  for (let at = 0; at <= x.length; at++) {
    if (at < x.length && low[at] !== null && high[at] !== null) { run.push(at); continue; }
    const back = [...run].reverse();
    if (run.length) outline.x.push(...[...run, ...back].map((own) => x[own]), null);
    if (run.length) outline.y.push(...run.map((own) => low[own]), ...back.map((own) => high[own]), null);
    run = [];
  }
  return outline;
}

function rulesOf({ kind, x, y, colour = BLUE, size = 0.7 }) {
  const rule = { type: "line", line: { color: colour, width: 1.3 * size } };
  if (kind === "level") return y.map((at) => ({ ...rule, xref: "x domain", x0: 0, x1: 1, y0: at, y1: at }));
  return kind === "upright" ? x.map((at) => ({ ...rule, yref: "y domain", y0: 0, y1: 1, x0: at, x1: at })) : [];
}

function axisOf(label, range, ticks) {
  const axis = { title: { text: inert(label), standoff: 4, font: { size: 11 } }, automargin: true, zeroline: false, showgrid: false };
  const marks = ticks && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => inert(text)), ticklabeloverflow: "allow" };
  const look = { showline: true, ticks: "outside", ticklen: 3, tickfont: { size: ticks?.length > 24 ? 9 : 10 }, constrain: "domain" };
  return { ...axis, ...look, ...(range && { range: [...range] }), ...marks };
}

function figureOf(panel, isStrip, nameOf) {
  const marks = panel.marks ?? [];
  const layout = {
    font: FONT,
    margin: { l: isStrip ? 6 : 44, r: isStrip ? 8 : 16, t: 6, b: isStrip ? STRIP_BOTTOM : 36 },
    showlegend: panel.own_key ?? true,
    legend: { font: { size: 10 }, orientation: "h", yref: "container", y: 0, x: 0, itemwidth: 30, tracegroupgap: 0 },
    xaxis: { ...axisOf(panel.x_label, panel.x_range, panel.x_ticks), type: panel.log_x ? "log" : "linear" },
    yaxis: { ...axisOf(panel.y_label, panel.y_range, panel.y_ticks), ...(panel.equal && { scaleanchor: "x", scaleratio: Number(panel.equal) }) },
    shapes: marks.flatMap(rulesOf),
  };
  if (panel.x_ticks) layout.xaxis.autotickangles = [0, -30, -60, -90]; // turned labels end at their ticks
  if (panel.backdrop) {
    const [[left, right], [bottom, top]] = [panel.x_range, panel.y_range];
    const place = { xref: "x", yref: "y", x: left, y: top, sizex: right - left, sizey: Math.abs(top - bottom) };
    layout.images = [{ source: panel.backdrop.source, ...place, sizing: "stretch", layer: "below" }];
  }
  if (isStrip) {
    Object.assign(layout.xaxis, { automargin: false }, panel.x_ticks ? { tickangle: -45 } : { nticks: 4, tickangle: 0 });
    layout.showlegend = false; // it would move the plot, so the caption holds it
  }
  if (panel.message) {
    layout.annotations = [{ text: inert(panel.message), showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 }];
    layout.xaxis.visible = layout.yaxis.visible = false;
  }
  return { data: marks.flatMap((mark) => tracesOf(mark, isStrip, nameOf)), layout };
}

// Away from the page, a figure needs its own title and key. `place` names the run, and the sections that it lies in.
function save(panel, place, nameOf) {
  const { data, layout } = figureOf(panel, false, nameOf), names = [...new Set([...place, panel.title])].filter(Boolean);
  const lines = (text) => (text.match(/\S.{0,100}(?=\s|$)|\S+/g) ?? []).map((line) => inert(line));
  const text = [...lines(names.join(" · ")).map((line) => `<b>${line}</b>`), ...lines(panel.note ?? "")];
  layout.title = { text: text.join("<br>"), font: { size: 12 }, x: 0.01, y: 0.96, yanchor: "top" };
  Object.assign(layout, { showlegend: true, margin: { l: 60, r: 20, t: 30 + 17 * text.length, b: 50 } });
  const filename = names.join(" ").toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-").slice(0, 150);
  return Plotly.downloadImage({ data, layout }, { format: "svg", filename, width: 680, height: 160 + 260 * (panel.height ?? 1) });
}

function draw(plot, panel, { isStrip, place, nameOf, choose }) {
  const { data, layout } = figureOf(panel, isStrip, nameOf);
  const camera = { name: "save", title: "Save as SVG", icon: Plotly.Icons.camera, click: () => save(panel, place, nameOf) };
  Plotly.newPlot(plot, data, layout, { responsive: true, displaylogo: false, modeBarButtons: [[camera, "resetScale2d"]] });
  plot.on("plotly_click", ({ points: [point] }) => {
    const row = point.data.meta?.rows?.[[point.pointNumber].flat()[0]];
    if (row !== undefined) choose(row);
  });
}
