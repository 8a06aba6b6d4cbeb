// The table, which sorts and searches, and the detail of its chosen row. The address keeps that choice.
(async () => {
  const ROWS_AT_ONCE = 200;
  const data = JSON.parse(await unpack(document.getElementById("data")));
  const [head, body, search, count, order, detail] =
    ["head", "rows", "search", "count", "order", "detail"].map((id) => document.getElementById(id));
  const packs = document.querySelectorAll(".pack"), collator = new Intl.Collator("en", { numeric: true });
  const { columns } = data.table, keys = columns.slice(0, data.keyColumns);
  const isText = columns.map((_, column) => data.table.rows.some((values) => typeof values[column] === "string"));
  const rows = data.table.rows.map((values, index) => ({ values, index }));
  let found = rows, chosen = null, tab = null;

  // Three decimals, but for p values and for columns whose values are all tiny.
  const isP = columns.map((name) => /^p_value$|_p$/.test(name));
  const isTiny = columns.map((_, column) => data.table.rows.every((values) => Math.abs(values[column]) < 0.01));
  function asText(value, column) {
    if (value === null) return "";
    if (typeof value === "boolean") return value ? "yes" : "no";
    if (isP[column] && typeof value === "number" && value < 0.001) return value < 1e-10 ? "<1e-10" : value.toExponential(0);
    if (typeof value !== "number" || Number.isInteger(value)) return String(value);
    return isTiny[column] ? value.toExponential(1) : value.toFixed(Math.abs(value) < 10 ? 3 : 1).replace(/^-(?=0\.000)/, "");
  }

  const keyOf = (index) => data.table.rows[index].slice(0, keys.length).map(asText);
  const nameOf = (index) => keyOf(index).map((value, at) => `${keys[at]} ${value}`).join(", ");

  function extend() {
    for (const { values, index } of found.slice(body.children.length, body.children.length + ROWS_AT_ONCE)) {
      const line = add(body, "tr", { ariaSelected: String(index === chosen) });
      line.dataset.row = index;
      if (packs.length) Object.assign(line, { tabIndex: 0, onclick: () => reveal(index), onkeydown: moveByKey });
      values.forEach((value, column) => add(line, "td", { textContent: asText(value, column), ...(isText[column] && { className: "text", title: value ?? "" }) }));
    }
  }

  function moveByKey(event) {
    const line = { Enter: event.target, ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling }[event.key];
    if (!line) return;
    event.preventDefault();
    line.focus();
    line.click();
  }

  // A whole name wins over a whole item of a list such as "cue ↑, reward ↓", and that over a part of any text.
  function matching(wanted) {
    const namesOf = ({ index }) => keyOf(index).flatMap((name) => [name, ...name.split("/")]);
    const textsOf = ({ values }) => values.filter((value) => typeof value === "string");
    const itemsOf = (row) => textsOf(row).flatMap((text) => text.split(", ")).flatMap((item) => [item, item.replace(/ [↑↓]$/, "")]);
    const equals = (text) => text.toLowerCase() === wanted, holds = (text) => text.toLowerCase().includes(wanted);
    for (const [candidatesOf, test] of [[namesOf, equals], [itemsOf, equals], [textsOf, holds]]) {
      const matches = rows.filter((row) => candidatesOf(row).some(test));
      if (matches.length) return matches;
    }
    return [];
  }

  function fill() {
    const wanted = search.value.trim().toLowerCase();
    found = wanted ? matching(wanted) : rows;
    count.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    body.replaceChildren();
    extend();
  }

  function sort(cell, column) {
    const sign = cell.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.children) other.ariaSort = null;
    cell.ariaSort = sign > 0 ? "ascending" : "descending";
    order.textContent = `, by ${columns[column]}, ${cell.ariaSort}`;
    rows.sort(({ values: { [column]: a } }, { values: { [column]: b } }) =>
      a === null || b === null ? (a === null) - (b === null) : sign * (isText[column] ? collator.compare(a, b) : a - b));
    fill();
  }

  async function choose(index) {
    chosen = index;
    for (const line of body.children) line.ariaSelected = String(Number(line.dataset.row) === index);
    const pack = packs[Math.floor(index / data.rowsInPack)];
    const section = pack ? JSON.parse(await unpack(pack))[index % data.rowsInPack] : { title: nameOf(index), caption: data.noDetail };
    if (chosen !== index) return;
    clear(detail);
    showSection(detail, section, { ...view, tab, onTab: (title) => { tab = title; remember(); } });
  }

  function remember() {
    const state = new URLSearchParams(keyOf(chosen).map((value, at) => [keys[at], value]));
    if (tab !== null) state.set("show", tab);
    history.replaceState(null, "", `#${state}`);
  }

  // Brings the row, and its plots under their name, into view.
  async function reveal(index) {
    await choose(index);
    if (chosen !== index) return;
    remember();
    if (!found.some((row) => row.index === index)) { search.value = ""; fill(); }
    const place = found.findIndex((row) => row.index === index);
    while (body.children.length <= place) extend();
    body.children[place].scrollIntoView({ block: "nearest" });
    detail.scrollIntoView();
  }

  function revealFromAddress() {
    const state = new URLSearchParams(location.hash.slice(1));
    const index = data.table.rows.findIndex((_, row) => keyOf(row).every((value, at) => state.get(keys[at]) === value));
    tab = state.get("show");
    return index < 0 ? choose(0) : reveal(index);
  }

  const view = { place: [data.run], nameOf, choose: packs.length ? reveal : () => {} };
  columns.forEach((name, column) => {
    const cell = add(head, "th", { title: data.meanings[name] ?? "", className: isText[column] ? "text" : "" });
    add(cell, "button", { textContent: name });
    cell.onclick = () => sort(cell, column);
  });
  search.oninput = fill;
  search.addEventListener("keydown", ({ key }) => key === "Enter" && body.firstChild?.click());
  body.closest(".scroll").onscroll = ({ target }) => target.scrollTop > target.scrollHeight - 3 * target.clientHeight && extend();
  fill();
  document.querySelectorAll(".overview").forEach((parent, at) => showSection(parent, data.sections[at], view));
  if (packs.length) {
    history.scrollRestoration = "manual";
    addEventListener("hashchange", revealFromAddress);
    await revealFromAddress();
  }
})();
