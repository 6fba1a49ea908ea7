// Names from users only ever become text nodes or attributes.
const SVG = "http://www.w3.org/2000/svg";
const PRINTED_WIDTH = 700;
const SMALLEST_PRINT = 0.7;
const COLUMNS = ["trial", "state", "score", "epochs", "seconds"];

function element(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "text", "path", "circle", "title"].includes(tag);
  const made = isDrawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const shown = (value) => (value === null ? "–" : String(value));
const saveLink = (text, name, type, content) =>
  element("a", { download: name, href: `data:${type};charset=utf-8,${encodeURIComponent(content)}` }, text);

function csv(rows) {
  const guarded = (text) => (/^[=\t\r]|^[+@-](?![\w .,:/-]*$)/.test(text) ? `'${text}` : text);
  return rows.map((row) => row.map((cell) => `"${guarded(String(cell ?? "")).replaceAll('"', '""')}"`).join(",")).join("\n");
}

const fileName = (study, name) => `${study.dataset} ${study.model} ${name}`.replace(/[^\p{L}\p{N}_.-]+/gu, "_");
const text = (left, top, anchor, words) => element("text", { x: left, y: top, "text-anchor": anchor, fill: "currentColor" }, words);
const line = (d, stroke, look = {}) => element("path", { d, fill: "none", stroke, ...look });
const colourOf = (study, trial) => (trial[0] === study.winner ? "var(--mark, #b34700)" : "var(--link, #0063a0)");

function figure(study, name, viewBox, label, ...parts) {
  const drawn = element("svg", { viewBox, role: "img", "aria-label": label, "font-size": 10.5, "font-family": "sans-serif" }, ...parts);
  const link = saveLink("SVG", fileName(study, `${name}.svg`), "image/svg+xml", new XMLSerializer().serializeToString(drawn));
  return element("figure", {}, drawn, element("div", { class: "save" }, link));
}

function sortableTable(study, name, header, rows, isBest, nLabels) {
  const body = element("tbody");
  const kind = (column) => (column < nLabels ? { class: "label" } : {});
  const fill = (sorted) =>
    body.replaceChildren(
      ...sorted.map((row) => element("tr", isBest(row) ? { class: "best" } : {}, ...row.map((cell, n) => element("td", kind(n), shown(cell))))),
    );
  const heads = header.map((text, column) => {
    const head = element("th", { scope: "col", ...kind(column) }, element("button", {}, text));
    head.onclick = () => {
      const sign = head.getAttribute("aria-sort") === "descending" ? 1 : -1;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const order = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
      fill([...rows].sort((a, b) => order(a[column], b[column])));
    };
    return head;
  });
  fill(rows);
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body);
  return [
    element("div", { class: `scroll ${name}`, tabindex: 0, role: "region", "aria-label": name }, table),
    element("div", { class: "save" }, saveLink("CSV", fileName(study, `${name}.csv`), "text/csv", csv([header, ...rows]))),
  ];
}

// `axis` has `choices`, or a `range` that may be `log`. The worst quarter sits at the bottom, so that the best spread out.
function plot(study, axis, column, hasLine) {
  const trials = study.trials.filter((trial) => trial[2] !== null && trial[column] !== null);
  if (!trials.length) return "";
  const scores = trials.map((trial) => trial[2]).sort((a, b) => a - b);
  const [low, high] = [scores[scores.length >= 8 ? scores.length >> 2 : 0], scores.at(-1)];
  const scale = axis.log ? Math.log : Number;
  const share = (value) =>
    axis.choices.length
      ? (axis.choices.findIndex((choice) => choice === value || Math.abs(choice - value) < 1e-3 * Math.abs(choice)) + 0.5) / axis.choices.length
      : (scale(value) - scale(axis.range[0])) / (scale(axis.range[1]) - scale(axis.range[0]) || 1);
  const x = (value) => 52 + 176 * share(value);
  const y = (score) => 112 - 98 * Math.max(0, high > low ? (score - low) / (high - low) : 1);
  let best = -Infinity;
  const steps = trials.map((trial, n) => `${n ? "H" : "M"}${x(trial[column])}${n ? "V" : " "}${y((best = Math.max(best, trial[2])))}`);
  const ticks = axis.choices.length && axis.choices.length <= 6 ? axis.choices : [axis.range[0], axis.range.at(-1)];
  return figure(
    study,
    axis.name,
    "0 0 250 152",
    `Validation ${study.objective} against ${axis.name}`,
    line("M44 8V118H236", "currentColor"),
    text(40, 18, "end", high.toFixed(2)),
    text(40, 115, "end", (low > scores[0] ? "≤" : "") + low.toFixed(2)),
    ...ticks.map((tick) => text(x(tick), 131, "middle", shown(tick).slice(0, 9))),
    text(140, 147, "middle", axis.name),
    hasLine ? line(steps.join(""), "var(--mark, #b34700)") : "",
    ...trials.map((trial) => {
      const colour = colourOf(study, trial);
      const look = { r: trial[0] === study.winner ? 4.5 : 2.5, stroke: colour, fill: trial[1] === "complete" ? colour : "none" };
      return element("circle", { cx: x(trial[column]), cy: y(trial[2]), ...look }, element("title", {}, `Trial ${trial[0]}: ${trial[2]}`));
    }),
  );
}

// `kind` is 0 for the validation scores and 1 for the losses. The first epochs' values would squeeze all the others.
function learningCurves(study, kind, label) {
  const curveOf = (trial) => study.curves[trial[0]]?.[kind] ?? [];
  const trials = study.trials.filter((trial) => curveOf(trial).length).sort((a, b) => (a[0] === study.winner) - (b[0] === study.winner));
  if (!trials.length) return "";
  const values = trials.flatMap(curveOf).sort((a, b) => a - b);
  const cut = Math.floor(values.length / 20);
  const [low, high] = kind ? [values[0], values.at(-1 - cut)] : [values[cut], values.at(-1)];
  const x = (epoch) => 60 + (328 * (epoch - 1)) / Math.max(1, study.max_epochs - 1);
  const y = (value) => 182 - 158 * Math.min(1, Math.max(0, high > low ? (value - low) / (high - low) : 1));
  const limits = [...study.rungs.filter((epoch) => epoch < study.max_epochs), study.max_epochs];
  return figure(
    study,
    kind ? "losses" : "scores",
    "0 0 400 222",
    `${label} by epoch`,
    line("M52 18V188H392", "currentColor"),
    text(52, 11, "start", label),
    text(48, 28, "end", (high < values.at(-1) ? "≥" : "") + high.toPrecision(4)),
    text(48, 185, "end", (low > values[0] ? "≤" : "") + low.toPrecision(4)),
    text(220, 217, "middle", "epoch"),
    ...[...new Set([1, ...limits])].map((epoch) => text(x(epoch), 201, "middle", epoch)),
    ...limits.map((epoch) => line(`M${x(epoch)} 18V188`, "currentColor", { "stroke-dasharray": epoch < study.max_epochs ? "1 3" : "5 3", opacity: 0.6 })),
    ...trials.flatMap((trial) => {
      const [curve, isWinner] = [curveOf(trial), trial[0] === study.winner];
      const points = curve.map((value, n) => `${x(n + 1).toFixed(1)} ${y(value).toFixed(1)}`);
      const drawn = line(`M${points.join("L")}`, colourOf(study, trial), { class: "curve", "stroke-width": isWinner ? 2 : 1, opacity: isWinner ? 1 : 0.5 });
      drawn.append(element("title", {}, `Trial ${trial[0]}: ${trial[1]}`));
      return trial[1] === "complete" ? [drawn] : [drawn, line(`M${points.at(-1)}m-3 -3l6 6m0 -6l-6 6`, "currentColor", { class: "stopped" })];
    }),
  );
}

function showStudy(study) {
  const parts = [element("h4", {}, `${study.model} on ${study.dataset}`), element("p", {}, study.advice)];
  const failures = Object.entries(study.failures).map(([cause, count]) => element("li", {}, `${count} failed: ${cause}`));
  if (failures.length) parts.push(element("ul", { class: "failures" }, ...failures));
  if (study.space) {
    const file = fileName(study, "best.yaml").replace(/^-/, "_");
    const command = element("code", {}, `tune-hmc search --space ${file}`);
    parts.push(element("p", { class: "repeat" }, "To repeat its final runs, save ", saveLink(file, file, "text/plain", study.space), " and run ", command));
  }
  if (Object.keys(study.curves).length) {
    parts.push(
      element("p", { class: "caption" }, "Each trial by epoch; the thick line is the winner. A cross marks a trial that was stopped, a dotted line a rung, and the dashed line max_epochs. Lines that still rise there want more epochs."),
      element("div", { class: "plots curves" }, learningCurves(study, 0, `Validation ${study.objective}`), learningCurves(study, 1, "Training loss")),
    );
  }
  const fixed = Object.entries(study.fixed).map((pair) => pair.join(" = "));
  const fixedValues = element("p", { class: "caption" }, fixed.length ? `Fixed: ${fixed.join(", ")}.` : "");
  const winner = study.trials.find((trial) => trial[0] === study.winner);
  if (winner) {
    const searched = (axis) => (axis.choices.length ? axis.choices.join(", ") : `${axis.range.join(" to ")}${axis.log ? ", log" : ""}`);
    const percent = (share) => (share === null ? null : Math.round(100 * share));
    const rows = study.varying.map((axis, n) => [axis.name, winner[COLUMNS.length + n], percent(axis.importance), axis.edge, searched(axis)]);
    const order = { name: "trial", choices: [], range: [0, study.trials.at(-1)[0]] };
    parts.push(
      ...sortableTable(study, "winner", ["Hyperparameter", "Winner", "Importance, %", "Edge", "Searched"], rows, () => false, 1),
      fixedValues,
      element("p", { class: "caption" }, `Validation ${study.objective} by trial, with the best so far, and against each hyperparameter. The large dot is the winner; a hollow one was stopped early.`),
      element("div", { class: "plots" }, plot(study, order, 0, true), ...study.varying.map((axis, n) => plot(study, axis, COLUMNS.length + n))),
    );
  } else parts.push(fixedValues);
  const header = [...COLUMNS, ...study.varying.map((axis) => axis.name)];
  if (study.trials.length) parts.push(...sortableTable(study, "trials", header, study.trials, (row) => row === winner, 2));
  document.getElementById("study").replaceChildren(...parts);
}

const studies = JSON.parse(document.getElementById("studies").textContent);
if (studies.length) {
  const [dataset, model] = document.querySelectorAll("select");
  const offer = (select, names, chosen) => select.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name, false, name === chosen)));
  const choose = (datasetName, modelName) => {
    offer(dataset, studies.map((study) => study.dataset), datasetName);
    const own = studies.filter((study) => study.dataset === dataset.value);
    const named = own.find((study) => [study.model, study.key].some((name) => name.toLowerCase() === modelName.toLowerCase()));
    offer(model, own.map((study) => study.model), named?.model);
    showStudy(own.find((study) => study.model === model.value));
    if (modelName && !(named && dataset.value === datasetName))
      document.getElementById("study").prepend(element("p", { role: "alert" }, `This run has no ${modelName} on ${datasetName}, so another setting is shown.`));
  };
  // The address alone says which setting is shown, so a link and the Back button both keep it.
  const followAddress = () => {
    const asked = new URLSearchParams(location.hash.slice(1));
    choose(asked.get("dataset") ?? dataset.value, asked.get("model") ?? model.value);
    if (asked.has("dataset")) document.getElementById("one-setting").scrollIntoView();
  };
  dataset.onchange = model.onchange = () => {
    choose(dataset.value, model.value);
    history.replaceState(null, "", `#${new URLSearchParams({ dataset: dataset.value, model: model.value })}`);
  };
  for (const name of document.querySelectorAll("#leaderboard tbody th span")) {
    const study = studies.find((study) => study.model === name.textContent);
    if (study) name.replaceChildren(element("a", { href: `#${new URLSearchParams({ dataset: study.dataset, model: study.model })}` }, study.model));
    if (study) name.addEventListener("click", () => name.firstChild.hash === location.hash && followAddress()); // the address would not change
  }
  onpageshow = onhashchange = followAddress;
  followAddress();
}

// A second column of names stays in view too, where the two leave room for the figures.
const headSizes = new ResizeObserver((frames) => {
  for (const { target } of frames) {
    const [first, second] = target.querySelectorAll("thead th");
    target.style.setProperty("--first", `${first.offsetWidth}px`);
    target.classList.toggle("two-heads", second?.matches(".label") && first.offsetWidth + second.offsetWidth < 0.6 * target.clientWidth);
  }
});
document.querySelectorAll("details > .scroll").forEach((frame) => headSizes.observe(frame));

for (const button of document.querySelectorAll(".copy")) {
  button.onclick = () => navigator.clipboard.writeText(button.previousElementSibling.textContent).then(() => (button.textContent = "Copied"));
}
for (const frame of document.querySelectorAll("figure > .scroll")) {
  frame.onclick = frame.onkeydown = (event) => [undefined, "Enter"].includes(event.key) && frame.classList.toggle("zoomed");
  frame.nextElementSibling.firstElementChild.href = frame.firstElementChild.src; // so that the page holds it only once
}

// A table that would be too small to read is printed in parts, each with its columns of names.
const inParts = (table) => {
  const heads = [...table.querySelectorAll("thead th")];
  const names = heads.filter((head) => head.matches(".label"));
  const room = PRINTED_WIDTH / SMALLEST_PRINT - names.reduce((sum, head) => sum + head.offsetWidth, 0);
  const parts = [[]];
  for (const head of heads.slice(names.length)) {
    if (parts.at(-1).length && head.offsetLeft + head.offsetWidth - parts.at(-1)[0].offsetLeft > room) parts.push([]);
    parts.at(-1).push(head);
  }
  return parts.map((part) => {
    const copy = table.cloneNode(true);
    const kept = [...names, ...part];
    for (const row of copy.rows) [...row.cells].forEach((cell, column) => kept.includes(heads[column]) || cell.remove());
    copy.style.setProperty("--fit", Math.min(1, PRINTED_WIDTH / kept.reduce((sum, head) => sum + head.offsetWidth, 0)));
    return copy;
  });
};

let afterPrinting = [];
onbeforeprint = () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach((details) => (details.open = true));
  afterPrinting = closed.map((details) => () => (details.open = false));
  for (const table of document.querySelectorAll("table:has(thead):not(#configurations *)")) {
    const asides = [...table.querySelectorAll("td small")];
    asides.forEach((aside) => (aside.style.display = "block"));
    const parts = inParts(table);
    asides.forEach((aside) => aside.removeAttribute("style"));
    table.replaceWith(...parts);
    afterPrinting.push(() => parts.forEach((part, number) => (number ? part.remove() : part.replaceWith(table))));
  }
};
onafterprint = () => afterPrinting.forEach((undo) => undo());
