// One instance: its result, choices, timeline, LDS map, slot schedule and compiled hot loop.

const CHART = { width: 500, left: 130, right: 484, row: 16 };
const LOOP_LETTERS = [["M", "MFMA"], ["G", "global load"], ["D", "direct load"], ["R", "LDS read"],
  ["W", "LDS write"], ["B", "barrier"], ["w", "wait"]];

// Named rows over one axis from 0 to `end`. Each row's `marks` is given `x` and the row's top.
function rowChart(rows, end) {
  const x = (value) => CHART.left + (value / end) * (CHART.right - CHART.left);
  const bottom = rows.length * CHART.row;
  const ticks = [...ticksUpTo(end).filter((tick) => tick < end * 0.88), end];
  return picture(CHART.width, bottom + 16,
    ticks.map((tick) => [
      svg("line", { x1: x(tick), x2: x(tick), y1: 0, y2: bottom }),
      label(x(tick), bottom + 12, "middle", tick),
    ]),
    rows.map((row, i) => [
      label(CHART.left - 8, i * CHART.row + 11, "end", row.name),
      row.marks(x, i * CHART.row + 2, colour(i)),
    ]));
}

// A row a region, since regions that are live at different times overlap.
function ldsMap({ lds_map: regions, lds_bytes: total }) {
  if (!regions?.length) return null;
  const end = largest([total ?? 0, ...regions.map((region) => region.offset + region.bytes)]);
  const rows = regions.map(({ name, offset, bytes }) => ({
    name,
    marks: (x, top, fill) => box(x(offset), top, Math.max(1, x(offset + bytes) - x(offset)), 12,
      fill, `${name}: ${bytes} bytes from ${offset}`),
  }));
  return [html("h3", {}, "LDS map, in bytes"), rowChart(rows, end)];
}

// "STEP@N" follows N matrix instructions. Steps of one kind in one slot share a mark and its count.
function slotSchedule({ schedule, slots }) {
  if (!schedule) return null;
  const steps = countBy(schedule.split(" "), (word) => word.split("@"));
  const rows = distinct(steps.map((step) => step.keys[0])).map((name) => ({
    name,
    marks: (x, top, fill) => steps.filter((step) => step.keys[0] === name).map(
      ({ keys: [, slot], count }) => [
        box(x(slot) - 1.5, top, 3, 12, fill, `${count} ${name} after ${slot} matrix instructions`),
        count > 1 ? label(x(slot) + 3, top + 10, "start", `\u00d7${count}`) : null,
      ]),
  }));
  return [html("h3", {}, "Planned schedule, in matrix instructions issued"),
    rowChart(rows, largest([slots ?? 0, ...steps.map((step) => Number(step.keys[1]))]))];
}

function hotLoop(loop) {
  if (!loop) return null;
  const order = [...loop.order];
  const rows = LOOP_LETTERS.filter(([letter]) => order.includes(letter)).map(([letter, name]) => ({
    name,
    marks: (x, top, fill) => order.map((found, at) => found !== letter ? null
      : box(x(at), top, Math.max(0.7, (x(1) - x(0)) * 0.8), 12, fill, `instruction ${at}`)),
  }));
  return [html("h3", {}, "Compiled hot loop, in instructions"), rowChart(rows, order.length)];
}

function describeRun(r) {
  const found = r.inspection;
  return [groupOf(r), r.shapes && `${r.shapes} shapes run`, r.compiler && `by ${r.compiler}`,
    found && `occupancy limited by ${found.limited_by}`, r.reused && "from an earlier run",
  ].filter(Boolean).join("; ");
}

function drawDetails(r) {
  if (!r) return byId("details").replaceChildren();
  const facts = r.facts ?? {};
  const choices = Object.entries(facts.choices ?? {})
    .map(([key, value]) => `${key}=${[value].flat().join("x")}`);
  byId("details").replaceChildren(html("div", {},
    html("h2", {}, r.instance),
    html("p", {}, html("span", { class: r.result }, r.result, r.stage && ` at ${r.stage}`), ": ",
      describeRun(r)),
    html("p", { class: "quiet" }, choices.join(" ")),
    [r.problem, r.message, r.reproduce].filter(Boolean).map((text) => html("pre", {}, text)),
    timeline(r.inspection ?? {}), ldsMap(facts), slotSchedule(facts), hotLoop(r.inspection?.loop)));
}
