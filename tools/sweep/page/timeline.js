// One wave's predicted iteration of the hot loop: when it issues what, and what it waits for.

const CLASS_NAMES = { M: "MFMA", G: "global load", D: "direct load", R: "LDS read", W: "LDS write",
  S: "global store", v: "vector ALU", a: "AGPR copy", s: "scalar ALU", B: "barrier", w: "wait",
  n: "no-op" };
// A cause keeps its colour from one instance to the next.
const CAUSE_COLOURS = new Map([["matrix", "#0072b2"], ["vector", "#56b4e9"], ["lds", "#009e73"],
  ["l1", "#e69f00"], ["memory latency", "#d55e00"], ["lds latency", "#b8a900"],
  ["barriers", "#cc79a7"]]);
const causeColour = (cause) => CAUSE_COLOURS.get(cause) ?? "#999999";
const ISSUE_COLOUR = "currentColor";

// An instruction stalls, and then issues. A span has the `cause` of a stall, or else a `letter`.
function timelineSpans({ causes, steps }, order) {
  const spans = [];
  let now = 0;
  const add = (span, cycles) => {
    if (cycles) spans.push({ ...span, start: now, cycles });
    now += cycles;
  };
  steps.split(" ").forEach((word, at) => {
    const name = `instruction ${at} (${CLASS_NAMES[order[at]] ?? "other"})`;
    for (const [, mark, cycles] of word.matchAll(/([a-z])(\d+)/g)) {
      const cause = causes[mark.charCodeAt(0) - "a".charCodeAt(0)];
      add({ cause, tip: `${name} stalls on ${cause}` }, Number(cycles));
    }
    add({ letter: order[at], tip: `${name} issues` }, parseInt(word, 10));
  });
  return spans;
}

const cyclesOf = (spans) => spans.reduce((sum, span) => sum + span.cycles, 0);
const percent = (share) => `${Math.round(100 * share)}%`;

function timelineRow(name, spans) {
  return {
    name,
    marks: (x, top) => spans.map(({ start, cycles, cause, tip }) =>
      box(x(start), top, Math.max(0.5, x(cycles) - x(0)), 12,
        cause ? causeColour(cause) : ISSUE_COLOUR, `${tip} for a predicted ${cycles} cycles`)),
  };
}

function timeline({ predicted, loop }) {
  if (!predicted) return null;
  const title = html("h3", {}, "Predicted timeline of one wave's iteration, in cycles");
  if (!predicted.timeline) return [title, html("p", {}, `Not predicted: ${predicted.error}`)];
  const spans = timelineSpans(predicted.timeline, loop.order), end = Math.max(1, cyclesOf(spans));
  const issues = Object.entries(CLASS_NAMES).map(([letter, name]) =>
    ({ name, own: spans.filter((span) => span.letter === letter) }));
  const stalls = predicted.timeline.causes.map((cause) =>
    ({ cause, name: `stall: ${cause}`, own: spans.filter((span) => span.cause === cause) }));
  const occurs = ({ own }) => own.length;
  const share = (own) => percent(cyclesOf(own) / end);
  return [title,
    rowChart([{ name: "all", own: spans }, ...issues, ...stalls].filter(occurs)
      .map(({ name, own }) => timelineRow(name, own)), end),
    html("p", { class: "legend" },
      colourKey(ISSUE_COLOUR, `issuing ${share(spans.filter((span) => !span.cause))}`),
      stalls.filter(occurs).map(({ cause, name, own }) =>
        colourKey(causeColour(cause), `${name} ${share(own)}`))),
    html("p", { class: "quiet" }, `Predicted for an ${predicted.card} at full occupancy`,
      predicted.weakly_calibrated ? " (weakly calibrated)" : "",
      `. The matrix unit is busy for ${percent(predicted.matrix_busy)} of the kernel's cycles.`)];
}
