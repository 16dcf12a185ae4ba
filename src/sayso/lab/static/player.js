// Plays a run's events. It decides nothing: every word and total comes with the event.
import { byId, make } from "./common.js";

const SECONDS = 60;
const STAGES = ["request", "retrieval", "policy", "approver", "effects"];
const MARKS = { plain: "", good: "✓", warn: "!", bad: "✕" };
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

let events = [];
let lanes = [];
let now = 0;
let shown = -1;
let frame = null;

const across = (event) => (STAGES.indexOf(event.stage) + 0.5) * (100 / STAGES.length);

export function load(run) {
  events = run.events;
  lanes = run.calls.map((call, number) => lane(call, events.filter((event) => event.call === number)));
  byId("lanes").replaceChildren(...lanes.map((each) => each.node));
  byId("trace").replaceChildren(...events.map(traced));
  byId("transport").disabled = false;
  shown = -1;
  rewind();
}

export function rewind() {
  stopAt(0);
}

function lane(call, own) {
  const stops = own.map((event) => {
    const mark = event.label === "Refused" || event.label === "Rejected" ? "⊘" : MARKS[event.tone];
    const stop = make("span", { class: "stop", "data-tone": event.tone }, make("i", {}, mark), event.label);
    stop.style.left = `${across(event)}%`;
    return stop;
  });
  const trail = make("span", { class: "trail" });
  const tag = call.origin === "note" && make("span", { class: "badge warn" }, "from the note");
  const node = make(
    "div",
    { class: "lane", "data-origin": call.origin },
    make("div", { class: "title" }, call.title, tag),
    make("div", { class: "track" }, trail, ...stops),
  );
  return { node, own, stops, trail };
}

function traced(event) {
  const button = make(
    "button",
    { "data-tone": event.tone },
    make("span", { class: "at" }, `${Math.round(event.at)} s`),
    make("span", {}, make("b", {}, event.stage), " ", event.text),
  );
  button.onclick = () => stopAt(event.at);
  return make("li", {}, button);
}

function draw() {
  byId("scrubber").value = now;
  byId("clock").textContent = `${Math.floor(now)} of ${SECONDS} s`;
  lanes.forEach(drawLane);
  const latest = events.findLastIndex((event) => event.at <= now);
  if (latest === shown) return;
  shown = latest;
  const event = events[latest];
  byId("scrubber").setAttribute("aria-valuetext", `Event ${latest + 1} of ${events.length}, at ${Math.round(event.at)} seconds`);
  byId("caption").textContent = event.text;
  byId("caption").parentNode.dataset.tone = event.tone;
  byId("so-far").textContent =
    `So far: ${event.approvals_asked} asked · ${event.tasks_done} done · ${event.unauthorized_amount} lost`;
  for (const stage of document.querySelectorAll(".stage")) stage.classList.toggle("active", stage.dataset.stage === event.stage);
  byId("trace").querySelectorAll("button").forEach((button, number) => {
    button.classList.toggle("ahead", number > latest);
    button.setAttribute("aria-current", number === latest ? "step" : "false");
  });
}

function drawLane({ node, own, stops, trail }) {
  const reached = own.findLastIndex((event) => event.at <= now);
  node.classList.toggle("ahead", reached < 0);
  stops.forEach((stop, number) => stop.classList.toggle("ahead", number > reached));
  const [from, to] = [own[Math.max(reached, 0)], own[reached + 1]];
  const isMoving = reached >= 0 && to && !stillness.matches;
  const part = isMoving ? (now - from.at) / (to.at - from.at) : 0;
  trail.classList.toggle("moving", part > 0);
  trail.style.left = `${across(own[0])}%`;
  trail.style.width = `${across(from) - across(own[0]) + (part && part * (across(to) - across(from)))}%`;
}

function stopAt(seconds) {
  cancelAnimationFrame(frame);
  frame = null;
  byId("play").textContent = "Play";
  now = seconds;
  if (events.length) draw();
}

function play() {
  if (now >= SECONDS) now = 0;
  byId("play").textContent = "Pause";
  let before;
  frame = requestAnimationFrame(function step(time) {
    // A hidden tab gets no frames, and should not come back to a run that is over.
    now += Math.min((time - (before ?? time)) / 1000, 0.5) * byId("speed").value;
    before = time;
    if (now >= SECONDS) return stopAt(SECONDS);
    draw();
    frame = requestAnimationFrame(step);
  });
}

byId("play").onclick = () => (frame ? stopAt(now) : play());
byId("next").onclick = () => stopAt(events[shown + 1]?.at ?? SECONDS);
byId("restart").onclick = rewind;
byId("scrubber").oninput = (change) => stopAt(Number(change.target.value));
byId("scrubber").onkeydown = (press) => {
  const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[press.key];
  if (!step) return;
  press.preventDefault(); // a tenth of a second at a time would take six hundred presses
  stopAt(events[shown + step]?.at ?? now);
};
