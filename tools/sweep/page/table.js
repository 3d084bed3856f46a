// The filters and the sortable table, which drive the plots and the details.

const PAGE_ROWS = 200;
const OUTCOMES = ["failed", "skipped", "passed"];
const amdFigures = (r) => (r.arch.startsWith("gfx") ? r.inspection : null);
const COLUMNS = [
  { name: "Result", text: true, value: (r) => r.result, rank: (r) => OUTCOMES.indexOf(r.result) },
  { name: "Architecture", text: true, value: groupOf },
  { name: "Instance", text: true, wraps: true, value: (r) => r.instance },
  { name: "VGPR", value: (r) => r.inspection?.vgpr },
  { name: "AGPR", value: (r) => amdFigures(r)?.agpr },
  { name: "SGPR", value: (r) => amdFigures(r)?.sgpr },
  { name: "Scratch", value: (r) => r.inspection?.scratch_bytes },
  { name: "LDS", value: (r) => r.inspection?.lds_bytes },
  { name: "Waves", value: (r) => r.inspection?.waves_per_simd },
  { name: "Others per MFMA", digits: 2, value: (r) => r.inspection?.loop?.others_per_mfma },
  { name: "Conflict cycles (simulated)",
    value: (r) => r.inspection?.simulated?.loop?.lds_conflict_cycles },
  { name: "Matrix % busy (predicted)", digits: 0,
    value: (r) => 100 * r.inspection?.predicted?.matrix_busy || null },
];

const view = { column: COLUMNS[0], direction: 1, page: 0, shown: [], chosen: null };
const collator = new Intl.Collator("en", { numeric: true });

// Missing figures come last in either direction.
function compareRows(left, right) {
  const rank = view.column.rank ?? view.column.value;
  const a = rank(left), b = rank(right);
  if (a == null || b == null) return (a == null) - (b == null);
  return view.direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

// So that a long name wraps between its words.
const breakable = (name) => name.split(/(?<=_)/).map((word) => [word, html("wbr", {})]);

function shownValue(column, value) {
  if (value == null) return "\u2013";
  if (column.digits != null) return value.toFixed(column.digits);
  return column.wraps ? breakable(value) : value;
}

function cell(column, r) {
  const classes = [column.text ? "text" : "", column === COLUMNS[0] ? r.result : ""];
  return html("td", { class: classes.join(" ") }, shownValue(column, column.value(r)));
}

function tableRow(r) {
  const row = html("tr", { tabindex: 0, class: r === view.chosen ? "chosen" : "" },
    COLUMNS.map((column) => cell(column, r)));
  row.onclick = row.onfocus = () => {
    byId("rows").querySelector(".chosen")?.classList.remove("chosen");
    row.classList.add("chosen");
    drawDetails((view.chosen = r));
  };
  return row;
}

function showPage(page) {
  view.page = page;
  const first = page * PAGE_ROWS, rows = view.shown.slice(first, first + PAGE_ROWS);
  byId("rows").replaceChildren(...rows.map(tableRow));
  byId("range").textContent = rows.length
    ? `${first + 1} to ${first + rows.length} of ${view.shown.length}` : "No instance matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_ROWS >= view.shown.length;
}

function refresh() {
  const words = byId("words").value.split(" ");
  const group = byId("group").value, outcome = byId("outcome").value;
  view.shown = results.filter((r) => (!group || groupOf(r) === group) &&
    (!outcome || r.result === outcome) && words.every((word) => r.instance.includes(word)));
  drawPlots(view.shown);
  view.shown.sort(compareRows);
  if (!view.shown.includes(view.chosen)) drawDetails((view.chosen = view.shown[0]));
  const order = view.direction > 0 ? "ascending" : "descending";
  COLUMNS.forEach((column, i) =>
    byId("columns").children[i].setAttribute("aria-sort", column === view.column ? order : "none"));
  showPage(0);
}

function columnHeading(column) {
  const button = html("button", {}, column.name);
  button.onclick = () => {
    view.direction = column === view.column ? -view.direction : 1;
    view.column = column;
    refresh();
  };
  return html("th", { class: column.text ? "text" : "" }, button);
}

function drawHeader() {
  const { shards, seed, version } = heading.sweep;
  const part = heading.shard && shards > 1 ? `, shard ${heading.shard}/${shards}` : "";
  document.title = byId("title").textContent = `Tilesmith sweep of ${heading.config}${part}`;
  filled(byId("totals"), {}, ["passed", "failed", "skipped"].map((outcome, i) => {
    const count = results.filter((r) => r.result === outcome).length;
    return [i ? ", " : "", html("span", { class: count ? outcome : "" }, `${count} ${outcome}`)];
  }));
  byId("about").textContent = [`Tilesmith ${version}`, `seed ${seed}`, heading.sample,
    results.some((r) => r.simulated) && "results marked simulated ran on the CPU, not on a GPU",
  ].filter(Boolean).join("; ") + ".";
  filled(byId("group"), {}, groups.map((group) => html("option", { value: group }, group)));
  filled(byId("legend"), {}, groups.map((group, i) => colourKey(colour(i), group)));
  filled(byId("columns"), {}, COLUMNS.map(columnHeading));
}

drawHeader();
for (const id of ["words", "group", "outcome"]) byId(id).oninput = refresh;
byId("previous").onclick = () => showPage(view.page - 1);
byId("next").onclick = () => showPage(view.page + 1);
refresh();
