// Money lost against interruptions. The points are buttons, so the chart works by keyboard too.
import { byId, make } from "./common.js";

const NAMES = { "run-all": "Run all", "every-write": "Every write", recommended: "Recommended" };
const spot = (point) => `${point.approvals_asked} ${point.unauthorized_amount}`;

export function draw(points, current, pick) {
  const widest = Math.max(...points.map((point) => point.approvals_asked), 1);
  const highest = Math.max(...points.map((point) => Number(point.unauthorized_amount))) || 500;
  const x = (asked) => 6 + (asked / widest) * 86;
  const y = (lost) => 92 - (Number(lost) / highest) * 76;
  const placed = (node, left, top) => (Object.assign(node.style, { left: `${left}%`, top: `${top}%` }), node);

  const columns = Array.from({ length: widest + 1 }, (_, asked) => asked);
  const rows = [0, highest / 2, highest];
  const sweep = points.filter((point) => point.threshold);
  const lines = make(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    ...rows.map((lost) => make("line", { x1: 0, x2: 100, y1: y(lost), y2: y(lost) })),
    make("polyline", { points: sweep.map((point) => `${x(point.approvals_asked)},${y(point.unauthorized_amount)}`).join(" ") }),
  );

  const key = make("ul", { class: "key" });
  const dots = groups(points).map((group, number) => {
    const [first] = group;
    const names = namesOf(group, sweep);
    const best = group.find((point) => point.policy === "recommended");
    const result = `${first.approvals_asked} asked, ${first.unauthorized_amount} lost`;
    const isCurrent = spot(first) === spot(current);
    const letter = best ? "★" : "ABCDEFG"[number];
    const kind = best ? "point best" : "point";
    const dot = make("button", { class: kind, "data-spot": spot(first), "aria-label": `${letter}: ${names}. ${result}`, "aria-current": isCurrent }, letter);
    dot.onclick = () => pick(best ?? group.findLast((point) => point.threshold) ?? first);
    key.append(make("li", {}, make("span", { class: kind, "aria-hidden": "true" }, letter), make("span", {}, names, isCurrent && make("span", { class: "badge" }, "your run")), make("span", { class: "muted" }, result)));
    return placed(dot, x(first.approvals_asked), y(first.unauthorized_amount));
  });

  const best = points.find((point) => point.policy === "recommended");
  const plot = make(
    "div",
    { class: "plot" },
    lines,
    ...rows.map((lost) => placed(make("span", { class: "tick side" }, `${lost}`), 0, y(lost))),
    ...columns.map((asked) => placed(make("span", { class: "tick" }, `${asked}`), x(asked), 100)),
    placed(make("span", { class: "flag" }, NAMES.recommended), x(best.approvals_asked), y(best.unauthorized_amount)),
    ...dots,
  );
  const focused = byId("chart").querySelector(":focus")?.dataset.spot;
  byId("chart").replaceChildren(make("p", { class: "axis" }, "Money lost, in USD"), plot, make("p", { class: "axis under" }, "Interruptions: approvals asked"), key);
  dots.find((dot) => dot.dataset.spot === focused)?.focus({ preventScroll: true });
}

// Runs that land on one spot share a point. The recommended one comes last.
function groups(points) {
  const found = new Map();
  for (const point of points) found.set(spot(point), [...(found.get(spot(point)) ?? []), point]);
  const isBest = (group) => group.some((point) => point.policy === "recommended");
  return [...found.values()].sort((one, other) => isBest(one) - isBest(other));
}

function namesOf(group, sweep) {
  const own = group.filter((point) => point.threshold);
  const names = group.filter((point) => !point.threshold).map((point) => NAMES[point.policy]).reverse();
  if (own.length) {
    const [low, high] = [own[0], own.at(-1)];
    const range =
      low === sweep[0] ? `up to ${high.threshold}` : high === sweep.at(-1) ? `from ${low.threshold}` : `${low.threshold} to ${high.threshold}`;
    names.push(`Threshold ${range}`);
  }
  return names.join("; ");
}
