// The selected nodes, and the footer that describes them or the path between them.

let picture = null;
let chosen = [];

const hop = (from, to) => `${from}\n${to}`;

// Returns the same shape as /v1/distance, or null if the picture does not hold this pair.
function storedRoute(from, to) {
  const { ends, answers, halves, table } = picture.routes;
  const entry = table[ends.indexOf(from)]?.[ends.indexOf(to)];
  if (!entry) return null;
  const [distance, pathClass, bandwidth] = answers[entry[0]];
  const path = [...halves[entry[1]], ...halves[entry[2]]];
  return { from, to, distance, class: pathClass, bandwidth_gbps: bandwidth, path };
}

function pick(name) {
  if (chosen.length !== 1) choose([name]);
  else choose(chosen[0] === name ? [] : [chosen[0], name]);
}

async function choose(names) {
  chosen = names;
  unmark("chosen", "lit", "focused");
  for (const badge of document.querySelectorAll(".badge.class")) fill(badge, { class: "badge" }, []).replaceChildren();
  mark(names, "chosen");
  if (names.length === 0) show("answer", span("dim", "Click two things to see the path between them."));
  else if (names.length === 1) showNode(names[0]);
  else {
    const [from, to] = names;
    const route = storedRoute(from, to) ?? (await fetchRoute(from, to));
    if (chosen !== names) return;
    if (route) showRoute(route);
    else show("answer", `This page does not hold the path from ${from} to ${to}; carto distance gives it.`);
  }
}

function formatFact(name, value) {
  if (name.endsWith("bytes")) return size(value);
  if (name === "link_counts") return Object.entries(value).map(([peer, n]) => `${n} to ${peer}`).join(", ");
  if (name !== "link") return String(value);
  const best = value.max_width ? `, at most ${pcie(value.max_speed_gts, value.max_width)}` : "";
  return pcie(value.speed_gts, value.width, value.bandwidth_gbps) + best;
}

function showNode(name) {
  const facts = Object.entries(boxesByName.get(name)?.facts ?? {}).filter(([, value]) => value !== "");
  show("answer",
    div("verdict", html("b", {}, name), span("dim", "Click a second thing for the path, or press Esc.")),
    div("facts", facts.map(([key, value]) =>
      span("", span("dim", `${key.replace(/_?bytes$/, "").replaceAll("_", " ") || "size"} `), formatFact(key, value)))));
  for (const other of picture.routes.ends) {
    const pathClass = other !== name && storedRoute(name, other)?.class;
    for (const element of pathClass ? drawn.get(other) ?? [] : []) {
      const badge = element.dataset.node === other && element.querySelector(".badge");
      if (badge) fill(badge, { class: `badge class ${pathClass}` }, [pathClass]);
    }
  }
}

function showRoute({ from, to, distance, class: pathClass, bandwidth_gbps: gbps, path }) {
  const measures = distance == null ? "no path" : joined(
    CLASSES[pathClass], gbps == null ? "bandwidth unknown" : `at most ${rate(gbps)}`, `distance ${distance}`);
  show("answer",
    div("verdict", html("b", {}, `${from} → ${to}`),
      pathClass && span(`class ${pathClass}`, pathClass), span("", measures)),
    div("path dim", path.join(" → ")));
  highlight([...path, ...path.slice(1).map((name, index) => hop(path[index], name))]);
}

function showFinding({ node, message, affects }) {
  choose([]);
  show("answer", message);
  if (node || affects.length) highlight([node, ...affects]);
  document.querySelector("#map .lit")?.scrollIntoView({ block: "nearest" });
}

function highlight(names) {
  mark(names, "lit");
  document.body.classList.add("focused");
}
