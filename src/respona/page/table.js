// The table, which sorts and searches, and the detail of its chosen row.
(async () => {
  const ROWS_AT_ONCE = 200;
  const data = JSON.parse(await unpack(document.getElementById("data")));
  const [head, body, search, count, detail] = ["head", "rows", "search", "count", "detail"].map((id) => document.getElementById(id));
  const packs = document.querySelectorAll(".pack");
  const collator = new Intl.Collator("en", { numeric: true });

  function asText(value) {
    if (value === null) return "";
    if (typeof value !== "number" || Number.isInteger(value)) return String(value);
    return Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);
  }

  const rows = data.table.data.map((values, index) => ({ values, index }));
  let found = rows, chosen = null;

  function extend() {
    for (const { values, index } of found.slice(body.children.length, body.children.length + ROWS_AT_ONCE)) {
      const line = add(body, "tr", { ariaSelected: String(index === chosen) });
      line.dataset.row = index;
      if (packs.length) Object.assign(line, { tabIndex: 0, onclick: () => choose(index), onkeydown: ({ key }) => key === "Enter" && choose(index) });
      for (const value of values) add(line, "td", { textContent: asText(value) });
    }
  }

  function fill() {
    // Scores are not searched, or a unit's number would match most rows.
    const wanted = search.value.trim().toLowerCase();
    const holds = (value) => (typeof value === "number" ? String(value) === wanted : asText(value).toLowerCase().includes(wanted));
    found = rows.filter(({ values }) => !wanted || values.some(holds));
    count.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    body.replaceChildren();
    extend();
  }

  function sort(cell, column) {
    const sign = cell.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.children) other.ariaSort = null;
    cell.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort(({ values: { [column]: a } }, { values: { [column]: b } }) =>
      a === null || b === null ? (a === null) - (b === null) : sign * (typeof a === "string" ? collator.compare(a, b) : a - b));
    fill();
  }

  async function choose(index) {
    chosen = index;
    for (const line of body.children) line.ariaSelected = String(Number(line.dataset.row) === index);
    const pack = packs[Math.floor(index / data.rowsInPack)];
    const section = pack && JSON.parse(await unpack(pack))[index % data.rowsInPack];
    if (chosen !== index) return;
    for (const plot of detail.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    detail.replaceChildren();
    add(detail, "h3", { textContent: section?.title ?? "" });
    add(detail, "p", { className: "caption", textContent: section ? section.caption : data.noDetail });
    const grid = add(detail, "div", { className: section?.panels ? "panels" : "pictures" });
    show(grid, section?.panels ?? [], reveal);
    for (const { source, caption } of section?.pictures ?? []) {
      const figure = add(grid, "figure");
      add(figure, "img", { src: source, alt: caption });
      add(figure, "figcaption", { textContent: caption });
    }
  }

  const reveal = (index) => choose(index).then(() => detail.scrollIntoView({ block: "nearest" }));

  data.table.columns.forEach((name, column) => {
    const cell = add(head, "th");
    add(cell, "button", { textContent: name });
    cell.onclick = () => sort(cell, column);
  });
  search.oninput = fill;
  body.closest(".scroll").onscroll = ({ target }) => target.scrollTop > target.scrollHeight - 3 * target.clientHeight && extend();
  fill();
  if (packs.length) await choose(0);
  document.querySelectorAll(".overview").forEach((parent, at) => show(parent, data.panels[at], reveal));
})();
